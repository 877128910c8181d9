//! Names the feature that a refused instruction belongs to, for those parts of PTX that the emulator leaves out.
//!
//! The table is consulted only after the decoder has refused an instruction, so it never decides what is supported.

use super::decoder::Decoder;
use super::syntax::Decoded;
use crate::emu::program::{Action, Guard};
use crate::ptx::ast::{Instruction, Modifier, Operand};
use crate::ptx::is_the_drivers;

macro_rules! lacks {
    ($feature:literal) => {
        concat!("the emulator does not support ", $feature, "; a GPU can run this kernel")
    };
}

pub const GRIDS_OF_CLUSTERS: &str = lacks!("grids that count clusters (`.blocksareclusters`)");

/// Each row has the names of instructions, the modifiers of which one must be present, and the message. An empty list
/// matches anything. The first row that matches counts.
const INSTRUCTIONS: &[(&str, &str, &str)] = &[
    ("tex tld4 txq istypep", "", lacks!("textures")),
    ("suld sust sured suq", "", lacks!("surfaces")),
    ("wgmma", "", lacks!("wgmma, the matrix multiplication of warpgroups")),
    ("tcgen05", "", lacks!("tcgen05, the fifth generation of tensor cores")),
    ("wmma", "", lacks!("wmma, the matrix fragments of `nvcuda::wmma`")),
    ("mma", "sp sp::ordered_metadata", lacks!("sparse matrix multiplication")),
    ("mma", "f16 f32 f64", lacks!("floating-point matrix multiplication")),
    ("multimem", "", lacks!("multimem, the memory that several GPUs share")),
    ("clusterlaunchcontrol", "", lacks!("cluster launch control")),
    ("alloca stacksave stackrestore", "", lacks!("`alloca`, which allocates on the stack at run time")),
    ("pmevent", "", lacks!("performance counters")),
    ("cvt", "e4m3x2 e5m2x2 e2m1x2 e2m3x2 e3m2x2 ue8m0x2", lacks!("floats of 8 bits or fewer")),
    ("cvt", "e4m3x4 e5m2x4 e2m1x4 e2m3x4 e3m2x4", lacks!("floats of 8 bits or fewer")),
    ("cvt", "tf32", lacks!("the tf32 format")),
    ("add sub mul fma", "f32x2", lacks!("arithmetic on pairs of f32")),
    ("add sub mul fma neg abs min max tanh ex2", HALVES, lacks!("half-precision arithmetic")),
    ("cvt set setp atom red", HALVES, lacks!("half-precision arithmetic")),
];

const HALVES: &str = "f16 f16x2 bf16 bf16x2";

/// The video instructions, each of which may have a 2 or a 4 after its name.
const VIDEO: &str = "vadd vsub vabsdiff vmin vmax vshl vshr vmad vset vavrg";

/// The starts of the names of special registers, each with its message.
const SPECIAL_REGISTERS: &[(&str, &str)] = &[
    ("%pm", lacks!("performance counters")),
    ("%current_graph_exec", lacks!("CUDA graphs")),
    ("%envreg", lacks!("the driver's environment registers")),
    ("%reserved_smem", lacks!("the driver's reserved shared memory")),
];

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The message for `instruction`, if it belongs to a known feature. `is_unknown` says that the decoder did not know the
/// instruction, as opposed to finding a mistake in it.
fn feature(instruction: &Instruction, is_unknown: bool) -> Option<&'static str> {
    let (name, modifiers) = (instruction.name(), || instruction.opcode.split('.').skip(1));
    let matches = |&&(names, wanted, _): &&(&str, &str, _)| {
        has(names, name) && (wanted.is_empty() || modifiers().any(|modifier| has(wanted, modifier)))
    };
    let selects = |operand: &Operand| matches!(operand, Operand::Modified(_, Modifier::Suffix(_) | Modifier::Minus));
    let special = |&&(start, _): &&(&str, _)| {
        is_unknown
            && instruction.find_leaf(|leaf| matches!(leaf, Operand::Special(name) if name.starts_with(start))).is_some()
    };
    match instruction.as_call() {
        Some((_, "malloc" | "free", _)) => Some(lacks!("`malloc` and `free` in a kernel")),
        Some((_, "vprintf" | "__assertfail", _)) => None,
        Some((_, callee, _)) if is_the_drivers(callee) => Some(lacks!("this function of the driver")),
        _ if has(VIDEO, name.trim_end_matches(['2', '4']))
            && (is_unknown || instruction.operands.iter().any(selects)) =>
        {
            Some(lacks!("these video instructions"))
        }
        _ => INSTRUCTIONS
            .iter()
            .find(matches)
            .map(|row| row.2)
            .or(SPECIAL_REGISTERS.iter().find(special).map(|row| row.1)),
    }
}

impl<'a> Decoder<'a> {
    /// Decodes `instruction`. If the emulator lacks it, the error names the feature.
    ///
    /// In a function that only an indirect call may reach, such an instruction becomes a trap instead. The kernel then
    /// fails only if it does get there.
    pub fn decode_or_name_feature(&mut self, instruction: &'a Instruction) -> Decoded {
        let emitted = self.code.operations.len();
        let Err(reason) = self.guarded(instruction) else { return Ok(()) };
        let is_unknown = reason.contains("the emulator");
        let feature = feature(instruction, is_unknown);
        if feature.is_none() && !is_unknown {
            return Err(reason);
        }
        if !self.routines[self.routine].is_only_possible {
            let fallback = || format!("{reason}. If it is valid PTX, a GPU can run this kernel");
            return Err(feature.map_or_else(fallback, str::to_owned));
        }
        self.code.operations.truncate(emitted);
        self.guard = match instruction.guard {
            Some(Operand::Register(id)) => Some(Guard { slot: self.code.registers[id], negated: false }),
            Some(Operand::Not(id)) => Some(Guard { slot: self.code.registers[id], negated: true }),
            _ => None,
        };
        self.emit(Action::Trap(feature.unwrap_or(lacks!("this instruction"))), Vec::new(), Vec::new());
        Ok(())
    }
}
