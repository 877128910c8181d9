//! Reads the DWARF that `nvcc -G` puts in PTX: the calls that it inlined, and the variables of each function.
//!
//! The sections are lists of numbers and symbols, which are first assembled into bytes. A label becomes the index of its
//! statement plus 1, and a variable becomes its index in the layout plus 1. Any other symbol becomes 0, so the code and
//! the variables that this kernel does not use are at address 0.

use super::variables::{Local, Shape, Storage, Variable};
use crate::emu::Grid;
use crate::ptx::ast::{Class, Origin, Space, Statement, Type};
use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, RawLocListEntry, Reader as _};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// The most references that are followed from one entry, so that a cycle ends.
const MAX_REFERENCES: usize = 32;

/// A call that nvcc has inlined.
pub struct Inlined {
    pub function: Arc<str>,
    pub call: Origin,
    pub statements: Range<usize>,
}

#[derive(Default)]
pub struct Dwarf {
    /// A call comes before the calls inside it.
    pub inlined: Vec<Inlined>,
    pub locals: Vec<Local>,
    /// The variables that have a symbol of their own in PTX, by that symbol.
    pub statics: HashMap<String, Variable>,
}

/// The bytes of the section `name` of a module.
fn assemble(text: &str, name: &str, symbols: &HashMap<&str, u64>) -> Vec<u8> {
    let body = text.split(".section").find_map(|section| section.trim_start().strip_prefix(name)?.split_once('}'));
    let lines = body.unwrap_or_default().0.lines().filter_map(|line| line.split("//").next()?.trim().strip_prefix('.'));
    let mut bytes = Vec::new();
    for (ty, values) in lines.filter_map(|line| line.split_once(char::is_whitespace)) {
        let size = Type::named(ty).map_or(0, |ty| ty.bytes().min(8) as usize);
        let term = |term: &str| term.trim().parse().ok().or_else(|| symbols.get(term.trim()).copied()).unwrap_or(0);
        for value in values.split(',') {
            bytes.extend(&value.split('+').map(term).fold(0, u64::wrapping_add).to_le_bytes()[..size]);
        }
    }
    bytes
}

/// The statements between the addresses of two labels.
fn between(start: u64, end: u64) -> Range<usize> {
    if start == 0 { 0..0 } else { start as usize - 1..(end as usize).saturating_sub(1) }
}

/// A compilation unit, with all that reading its entries needs.
struct Unit<'a> {
    grid: &'a Grid,
    header: gimli::UnitHeader<Bytes<'a>>,
    abbreviations: gimli::Abbreviations,
    locations: gimli::LocationLists<Bytes<'a>>,
    /// The name for each number of a `.file`.
    files: HashMap<u64, Arc<str>>,
}

impl<'a> Unit<'a> {
    fn follow(&self, reference: AttributeValue<Bytes>) -> Option<Entry<'a>> {
        let offset = match reference {
            AttributeValue::UnitRef(offset) => offset,
            AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&self.header)?,
            _ => return None,
        };
        self.header.entry(&self.abbreviations, offset).ok()
    }

    /// An attribute of an entry, or of the declaration that the entry is an instance of.
    fn attribute(&self, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
        let declaration = |entry: &Entry<'a>| {
            self.follow(
                entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification))?,
            )
        };
        let entries = std::iter::successors(Some(entry.clone()), declaration);
        entries.take(MAX_REFERENCES).find_map(|entry| entry.attr_value(name))
    }

    fn text(&self, entry: &Entry<'a>, name: DwAt) -> Option<String> {
        let AttributeValue::String(text) = self.attribute(entry, name)? else { return None };
        Some(text.to_string_lossy().replace(char::is_control, "?"))
    }

    /// The shape and the size of an entry's type. The size is 0 if it is not known.
    fn type_of(&self, entry: &Entry<'a>, references: usize) -> (Option<Shape>, u64) {
        let ty = self.attribute(entry, gimli::DW_AT_type).filter(|_| references < MAX_REFERENCES);
        let Some(ty) = ty.and_then(|reference| self.follow(reference)) else { return (None, 0) };
        let bytes = number(&ty, gimli::DW_AT_byte_size).unwrap_or(0);
        let (inner, inner_bytes) = self.type_of(&ty, references + 1);
        match ty.tag() {
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type if matches!(bytes, 1 | 2 | 4 | 8) => {
                let class = match ty.attr_value(gimli::DW_AT_encoding) {
                    Some(AttributeValue::Encoding(gimli::DW_ATE_float)) => Class::Float,
                    Some(AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)) => Class::Signed,
                    _ => Class::Unsigned,
                };
                (Some(Shape::new(Type { class, bits: 8 * bytes as u8 }, Vec::new())), bytes)
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => (inner.and_then(Shape::pointer), 8),
            gimli::DW_TAG_array_type => {
                let lengths = self.lengths(&ty).unwrap_or_else(|_| vec![0]);
                let bytes = lengths.iter().fold(inner_bytes, |bytes, &length| bytes.saturating_mul(length));
                let inner = inner.filter(|inner| !inner.is_pointer);
                (inner.map(|inner| Shape::new(inner.element, [lengths, inner.dimensions].concat())), bytes)
            }
            gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type => (inner, inner_bytes),
            gimli::DW_TAG_restrict_type => (inner, inner_bytes),
            _ => (None, bytes),
        }
    }

    /// The length of each dimension of an array type.
    fn lengths(&self, array: &Entry) -> gimli::Result<Vec<u64>> {
        let mut tree = self.header.entries_tree(&self.abbreviations, Some(array.offset()))?;
        let (mut children, mut lengths) = (tree.root()?.children(), Vec::new());
        while let Some(child) = children.next()? {
            let past_last = number(child.entry(), gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
            lengths.push(number(child.entry(), gimli::DW_AT_count).or(past_last).unwrap_or(0));
        }
        Ok(lengths)
    }

    /// Reads a location expression. Returns the storage, and the PTX symbol if the variable has one to itself.
    ///
    /// nvcc writes a register's name in place of its number, which gimli's parser of operations refuses as too large.
    fn storage(&self, mut code: Bytes) -> Option<(Storage, Option<&str>)> {
        let layout = &self.grid.program.layout;
        match gimli::DwOp(code.read_u8().ok()?) {
            gimli::DW_OP_regx => {
                let name = String::from_utf8(code.read_uleb128().ok()?.to_be_bytes().to_vec()).ok()?;
                code.is_empty().then(|| (Storage::Register(name.trim_start_matches('\0').to_owned()), None))
            }
            gimli::DW_OP_addr => {
                let home = layout.homes.get((code.read_u64().ok()? as usize).checked_sub(1)?)?;
                match (Storage::of(home, self.grid), code.read_u8().ok().map(gimli::DwOp)) {
                    // With recursion, local memory has many frames, and a symbol gives only the kernel's.
                    _ if home.space == Space::Local && layout.frame_bytes.is_some() => None,
                    (storage, None) => Some((storage, Some(&*home.name).filter(|_| home.space != Space::Local))),
                    (Storage::Memory(mut at), Some(gimli::DW_OP_plus_uconst)) => {
                        at.address += code.read_uleb128().ok().filter(|&offset| offset < home.bytes)?;
                        code.is_empty().then_some((Storage::Memory(at), None))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// A variable's location expressions, each with the statements within `scope` at which it holds.
    fn locations(&self, entry: &Entry<'a>, scope: &Range<usize>) -> gimli::Result<Vec<(Bytes<'a>, Range<usize>)>> {
        let mut found = Vec::new();
        match entry.attr_value(gimli::DW_AT_location) {
            Some(AttributeValue::LocationListsRef(offset)) => {
                let mut list = self.locations.raw_locations(offset, self.header.encoding())?;
                while let Some(RawLocListEntry::AddressOrOffsetPair { begin, end, data }) = list.next()? {
                    let Range { start, end } = between(begin, end);
                    found.push((data.0, start.max(scope.start)..end.min(scope.end)));
                }
            }
            other => found.extend(other.and_then(|code| code.exprloc_value()).map(|code| (code.0, scope.clone()))),
        }
        Ok(found)
    }

    fn inlined(&self, entry: &Entry<'a>, statements: Range<usize>) -> Option<Inlined> {
        let names = [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name, gimli::DW_AT_name];
        let function = names.into_iter().find_map(|name| self.text(entry, name))?.into();
        let file = self.files.get(&number(entry, gimli::DW_AT_call_file)?)?.clone();
        Some(Inlined {
            function,
            call: Origin { file, line: number(entry, gimli::DW_AT_call_line)? as u32 },
            statements,
        })
    }

    fn read(&self, dwarf: &mut Dwarf) -> gimli::Result<()> {
        // The statements and the level of inlining of each entry that encloses the current one.
        let mut enclosing: Vec<(Range<usize>, usize)> = Vec::new();
        let mut entries = self.header.entries(&self.abbreviations);
        while let Some(entry) = entries.next_dfs()? {
            enclosing.truncate(entry.depth().max(0) as usize);
            let (mut statements, mut level) = enclosing.last().cloned().unwrap_or_default();
            let ends = [gimli::DW_AT_low_pc, gimli::DW_AT_high_pc].map(|end| entry.attr_value(end));
            if let [Some(AttributeValue::Addr(start)), Some(AttributeValue::Addr(end))] = ends {
                statements = between(start, end.min(self.grid.program.kernel.body.len() as u64 + 1));
            }
            match entry.tag() {
                gimli::DW_TAG_subprogram => level = 0,
                gimli::DW_TAG_inlined_subroutine if !statements.is_empty() => {
                    dwarf.inlined.extend(self.inlined(entry, statements.clone()).inspect(|_| level += 1));
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    for (code, statements) in self.locations(entry, &statements)? {
                        let Some((storage, symbol)) = self.storage(code) else { continue };
                        let Some(name) = self.text(entry, gimli::DW_AT_name) else { continue };
                        let (shape, bytes) = self.type_of(entry, 0);
                        let variable = Variable { name, storage, bytes, shape, is_cuda: true };
                        dwarf.statics.extend(symbol.map(|symbol| (symbol.to_owned(), variable.clone())));
                        dwarf.locals.extend((!statements.is_empty()).then_some(Local { variable, statements, level }));
                    }
                }
                _ => {}
            }
            enclosing.push((statements, level));
        }
        Ok(())
    }
}

fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    entry.attr_value_raw(name)?.udata_value()
}

impl Dwarf {
    /// Reads the DWARF of a launch's module. It is empty if the module has none.
    pub fn read(grid: &Grid) -> gimli::Result<Self> {
        let (program, mut dwarf) = (&grid.program, Self::default());
        let text = &*program.source.text;
        if !text.contains(".debug_info") {
            return Ok(dwarf);
        }
        let labels = program.kernel.body.iter().zip(1..).filter_map(|(statement, address)| match statement {
            Statement::Label(label) => Some((&*program.kernel.labels[*label], address)),
            _ => None,
        });
        let symbols = labels.chain(program.layout.homes.iter().map(|home| &*home.name).zip(1..)).collect();
        let sections = [".debug_info", ".debug_abbrev", ".debug_loc"].map(|name| assemble(text, name, &symbols));
        let [info, abbreviations, locations] = sections.each_ref().map(|bytes| Bytes::new(bytes, LittleEndian));
        let Some(header) = gimli::DebugInfo::from(info).units().next()? else { return Ok(dwarf) };
        let file = |line: &str| {
            let mut parts = line.trim_start().strip_prefix(".file")?.split('"');
            Some((parts.next()?.trim().parse().ok()?, parts.next()?.into()))
        };
        let unit = Unit {
            grid,
            abbreviations: header.abbreviations(&abbreviations.into())?,
            header,
            locations: gimli::LocationLists::new(locations.into(), Bytes::new(&[], LittleEndian).into()),
            files: text.lines().filter_map(file).collect(),
        };
        unit.read(&mut dwarf)?;
        dwarf.locals.sort_by_key(|local| local.level);
        Ok(dwarf)
    }
}
