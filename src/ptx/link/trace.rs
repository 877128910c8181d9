//! Turns marks into stores, so that a real GPU can report the values that the marks name.
//!
//! The trace is a buffer of records, each of [`Record::WORDS`] 64-bit words. The first record is a header: its word 0
//! counts the records that threads have tried to write, including those that did not fit. Threads interleave, but each
//! thread's records are in the order in which it wrote them.
//!
//! In the PTX of this file, `#` stands for a prefix that none of the module's names has, so the added registers hide
//! none.

use crate::ptx::ast::{Function, Mark, MarkKind, Module, Operand, Statement, Type};
use crate::ptx::{Result, Source};

/// What one thread saw at one mark.
pub struct Record<'a> {
    /// The mark's index in the list that [`Trace::instrument`] returned.
    pub mark: usize,
    /// The block's linear index in the grid.
    pub block: u64,
    /// The thread's linear index in its block.
    pub thread: usize,
    /// The values of the mark's operands, zero-extended to 64 bits.
    pub operands: &'a [u64],
}

impl<'a> Record<'a> {
    pub const WORDS: usize = 8;
    const OPERANDS: usize = Self::WORDS - 2;

    pub fn read(words: &'a [u64]) -> Self {
        let (mark, thread) = (words[0] as u32 as usize, (words[0] >> 32) as usize);
        Self { mark, thread, block: words[1], operands: &words[2..] }
    }
}

/// A PTX instruction that zero-extends a mark's operand into `#word`. Returns `None` for a predicate or a 128-bit
/// register.
fn widened(function: &Function, operand: &Operand) -> Option<String> {
    if let Operand::Immediate(value) = operand {
        return Some(format!("mov.b64 #word, {value};"));
    }
    let register = function.register(operand)?;
    let (name, ty) = (register.spelling(), register.ty);
    (8..=64).contains(&ty.bits).then(|| format!("cvt.u64.u{} #word, {name};", ty.bits))
}

/// A mark, and the function that it is in.
type Traced<'a> = (&'a Function, &'a Mark);

/// A trace buffer in device memory.
#[derive(Clone, Copy)]
pub struct Trace {
    pub address: u64,
    /// The number of records that fit after the header.
    pub capacity: u64,
}

impl Trace {
    /// One line of PTX that writes a record for the mark `number`, or does nothing if `number` is -1. It changes none
    /// of the kernel's registers, nor the carry flag. Each of `operands` is an instruction that sets `#word`.
    fn record(self, number: &str, operands: &[String]) -> String {
        let Self { address, capacity } = self;
        let bytes = 8 * Record::WORDS;
        let store = |(index, word)| format!("{word} st.global.u64 [#at + {}], #word; ", 16 + 8 * index);
        format!(
            "{{ .reg .b64 #at, #word; .reg .b32 #number, #a, #b, #c; .reg .pred #skip; \
             mov.u32 #number, {number}; setp.eq.u32 #skip, #number, -1; @#skip bra #done; \
             mov.b64 #word, {address:#x}; atom.global.add.u64 #at, [#word], 1; setp.ge.u64 #skip, #at, {capacity}; \
             @#skip bra #done; mad.lo.u64 #at, #at, {bytes}, #word; add.u64 #at, #at, {bytes}; \
             mov.u32 #a, %tid.z; mov.u32 #b, %ntid.y; mov.u32 #c, %tid.y; mad.lo.u32 #a, #a, #b, #c; \
             mov.u32 #b, %ntid.x; mov.u32 #c, %tid.x; mad.lo.u32 #a, #a, #b, #c; st.global.v2.u32 [#at], {{#number, \
             #a}}; \
             mov.u32 #a, %ctaid.z; mov.u32 #b, %nctaid.y; mov.u32 #c, %ctaid.y; mad.lo.u32 #a, #a, #b, #c; \
             mov.u32 #b, %nctaid.x; mov.u32 #c, %ctaid.x; cvt.u64.u32 #word, #c; mad.wide.u32 #word, #a, #b, #word; \
             st.global.u64 [#at + 8], #word; {}#done: }} ",
            operands.iter().enumerate().map(store).collect::<String>()
        )
    }

    /// The PTX that replaces a mark, or `None` if its operands cannot be recorded.
    ///
    /// A range mark does not write a record at once. The first mark that fails, and the value, are kept in the
    /// registers `#broken` and `#held` until the thread leaves the function. A kernel has thousands of range marks, and
    /// ptxas would take a minute if each had a branch.
    fn replacement(self, function: &Function, mark: &Mark, number: usize) -> Option<String> {
        let operands = mark.operands.iter().map(|operand| widened(function, operand)).collect::<Option<Vec<_>>>()?;
        let MarkKind::Range { low, high } = mark.kind else {
            return (operands.len() <= Record::OPERANDS).then(|| self.record(&number.to_string(), &operands));
        };
        let bits = function.marked_bits(&mark.operands[0]);
        let ty = Type::for_range(low, bits);
        let word = &operands[0];
        let [low, high] = [low, high].map(|bound| bound.clamp(*ty.range().start(), *ty.range().end()));
        let (width, mask) = (bits.max(32), u64::MAX >> (64 - bits));
        Some(format!(
            "{{ .reg .b64 #word; .reg .b{width} #above; .reg .pred #first; {word} cvt.u{width}.u64 #above, #word; \
             sub.s{width} #above, #above, {:#x}; and.b{width} #above, #above, {mask:#x}; setp.eq.u32 #first, #broken, \
             -1; \
             setp.gt.and.u{width} #first, #above, {:#x}, #first; \
             selp.b32 #broken, {number}, #broken, #first; selp.b64 #held, #word, #held, #first; }} ",
            low as u64 & mask,
            high - low
        ))
    }

    /// Rewrites a linked module so that the `wanted` marks write records into this trace. A range mark writes a record
    /// only if it fails.
    ///
    /// Returns the new text, and the list of traced marks, each with its function.
    pub fn instrument(self, module: &Module, wanted: impl Fn(&Mark) -> bool) -> Result<(Source, Vec<Traced<'_>>)> {
        let source = &module.source;
        let mut marks = Vec::new();
        let (mut text, mut copied) = (String::new(), 0);
        let prefix = format!("${}_", module.unused_serials().next().unwrap_or_default());
        let mut insert = |offset: usize, line: &str| {
            text.extend([&source.text[copied..offset], &line.replace('#', &prefix)]);
            copied = offset;
        };
        let on_exit = self.record("#broken", &["mov.b64 #word, #held;".to_owned()]);
        for function in module.functions.iter().filter(|function| function.defined) {
            insert(function.body_start, " .reg .b32 #broken; .reg .b64 #held; mov.b32 #broken, -1; mov.b64 #held, 0; ");
            for statement in &function.body {
                match statement {
                    Statement::Mark(mark) if wanted(mark) => {
                        let line = self.replacement(function, mark, marks.len()).ok_or_else(|| {
                            let message =
                                format!("a GPU can record at most {} integer operands of a mark", Record::OPERANDS);
                            source.error_at(&mark.place, message)
                        })?;
                        insert(mark.place.span.start, &line);
                        marks.push((function, mark));
                    }
                    Statement::Instruction(last) if matches!(last.name(), "ret" | "exit") => {
                        insert(last.place.span.start, &on_exit)
                    }
                    _ => {}
                }
            }
            insert(function.span.end - 1, &on_exit);
        }
        insert(source.text.len(), "");
        Ok((Source::new(source.name.clone(), text), marks))
    }
}
