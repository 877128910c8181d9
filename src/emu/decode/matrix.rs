//! Decodes integer `mma.sync`, `ldmatrix`, `stmatrix` and `movmatrix`.

use super::decoder::Decoder;
use super::syntax::{Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Arrange, Collective, Guard, Multiply, Ordering, Preset, Product, Slot};
use crate::ptx::ast::{Operand, Type};
use crate::ptx::isa::Op;

/// The registers of a vector operand, which must have `count` of them.
fn registers(operand: &Operand, count: u8) -> Decoded<&[Operand]> {
    match operand {
        Operand::Vector(parts) if parts.len() == usize::from(count) => Ok(parts),
        _ => Err(format!("an operand should be a vector of {count} in braces")),
    }
}

impl Decoder<'_> {
    fn outputs(&mut self, operands: &[Operand]) -> Decoded<Vec<Slot>> {
        operands.iter().map(|operand| Ok(self.output(operand, 32)?[0])).collect()
    }

    /// Emits a collective of all 32 lanes.
    fn whole_warp(&mut self, collective: Collective, mut inputs: Vec<Slot>, outputs: Vec<Slot>) {
        inputs.push(self.constant(u32::MAX));
        self.emit(Action::Collective(collective), inputs, outputs);
    }

    pub fn multiply(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let shape = suffixes.find(|suffix| {
            let (rows, length) = suffix.strip_prefix('m')?.split_once("n8k")?;
            Some((rows.parse::<u8>().ok()?, length.parse::<u16>().ok()?))
        });
        let elements =
            [("u8", (8, false)), ("s8", (8, true)), ("u4", (4, false)), ("s4", (4, true)), ("b1", (1, false))];
        let (Some((rows, length)), Some((bits, signed_a)), Some((bits_b, signed_b))) =
            (shape, suffixes.choice(&elements), suffixes.choice(&elements))
        else {
            return unsupported();
        };
        let (height, depth) = match (rows, u32::from(length) * u32::from(bits)) {
            _ if bits != bits_b => return Err("the elements of A and B must have one width".to_owned()),
            (8, 128) => (1, 1),
            (16, 128) => (2, 1),
            (16, 256) => (2, 2),
            _ => return Err(format!("PTX has no such shape for elements of {bits} bits")),
        };
        if !["sync", "aligned", "row", "col", "s32", "s32"].iter().all(|suffix| suffixes.has(suffix)) {
            return Err("it needs `.sync.aligned`, `.row.col` and the type `.s32` for C and D".to_owned());
        }
        let (product, saturates) = if bits == 1 {
            let product =
                suffixes.choice(&[("xor", Product::Xor), ("and", Product::And)]).filter(|_| suffixes.has("popc"));
            (product.ok_or("it needs `.xor.popc` or `.and.popc`")?, false)
        } else {
            (Product::Dot { bits, signed: [signed_a, signed_b] }, suffixes.has("satfinite"))
        };
        let (sm, version) = if product == Product::And {
            (80, (7, 1))
        } else if height == 2 || bits == 1 {
            (if height == 2 { 80 } else { 75 }, (7, 0))
        } else {
            (75, (6, 5))
        };
        self.require(sm, version)?;
        let [d, a, b, c] = exactly(operands)?;
        let sources = [registers(a, height * depth)?, registers(b, depth)?, registers(c, 2 * height)?].concat();
        let (inputs, outputs) = (self.inputs(&sources, 32)?, self.outputs(registers(d, 2 * height)?)?);
        self.whole_warp(Collective::Multiply(Multiply { height, depth, product, saturates }), inputs, outputs);
        Ok(())
    }

    /// Emits an access that only the lanes which hold the address of a row make.
    fn in_row_lanes(&mut self, matrices: u8, action: Action, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        let outer = self.guard;
        if matrices < 4 {
            let mut slot = self.code.preset(Preset::LaneBelow(8 * usize::from(matrices)));
            if let Some(Guard { slot: mut holds, negated }) = outer {
                if negated {
                    holds = self.temporary(Op::Not, Type::PRED, vec![holds])[0];
                }
                slot = self.temporary(Op::And, Type::PRED, vec![slot, holds])[0];
            }
            self.guard = Some(Guard { slot, negated: false });
        }
        self.emit(action, inputs, outputs);
        self.guard = outer;
    }

    /// `ldmatrix`, `stmatrix` and `movmatrix`.
    pub fn move_matrix(&mut self, name: &str, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        if !["sync", "aligned", "m8n8", "b16"].iter().all(|suffix| suffixes.has(suffix)) {
            return unsupported();
        }
        let ([first, second], transposes) = (exactly(operands)?, suffixes.has("trans"));
        if name == "movmatrix" {
            let (inputs, outputs) = (self.input(second, 32)?, self.output(first, 32)?);
            self.whole_warp(Collective::Arrange(Arrange::Transpose), inputs, outputs);
            return Ok(());
        }
        let matrices = suffixes.choice(&[("x1", 1), ("x2", 2), ("x4", 4)]).ok_or("it needs `.x1`, `.x2` or `.x4`")?;
        let (fragments, address) = if name == "ldmatrix" { (first, second) } else { (second, first) };
        let (fragments, (address, base)) = (registers(fragments, matrices)?, self.address(address, suffixes.space())?);
        let (bytes, ordering) = (16, Ordering::WEAK);
        // The lanes that skip the access must not seem to read an old value of the row.
        let zero = self.constant(0);
        let row = Vec::from_iter((0..4).map(|_| self.temporary(Op::Mov, Type::B32, vec![zero])[0]));
        if name == "ldmatrix" {
            self.in_row_lanes(matrices, Action::Load { address, bytes, ordering }, base, row.clone());
            let outputs = self.outputs(fragments)?;
            self.whole_warp(Collective::Arrange(Arrange::ToFragments { transposes }), row, outputs);
        } else {
            let inputs = self.inputs(fragments, 32)?;
            self.whole_warp(Collective::Arrange(Arrange::ToRows { transposes, matrices }), inputs, row.clone());
            self.in_row_lanes(matrices, Action::Store { address, bytes, ordering }, [base, row].concat(), Vec::new());
        }
        Ok(())
    }
}
