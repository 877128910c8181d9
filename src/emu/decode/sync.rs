//! Decodes simple control flow, fences, and the instructions that threads execute together: barriers, shuffles and
//! votes.

use super::decoder::Decoder;
use super::syntax::{COMBINING, Decoded, Suffixes, exactly, unsupported};
use crate::emu::program::{Action, Collective, Fence, Semantics, Shuffle, Vote};
use crate::ptx::ast::Operand;
use crate::ptx::isa::Pure;

impl Decoder<'_> {
    /// The instructions that become one simple operation, such as `bra`, `ret`, `trap` and `fence`.
    pub fn control(&mut self, name: &str, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let action = match (name, operands) {
            ("bra", [Operand::Label(label)]) => Action::Branch(*label),
            ("ret", []) if self.routine + 1 < self.routines.len() => Action::Branch(self.linkages[self.routine].exit),
            ("ret" | "exit", []) => Action::Exit,
            ("trap", []) => Action::Trap("the kernel executed `trap`"),
            ("brkpt", []) => Action::Trap("the kernel executed `brkpt`"),
            ("activemask", [mask]) if suffixes.has("b32") => {
                outputs = self.output(mask, 32)?;
                Action::ActiveMask
            }
            ("nanosleep", [time]) if suffixes.has("u32") => {
                inputs = self.input(time, 32)?;
                Action::Clock
            }
            ("griddepcontrol", []) if suffixes.has("wait") => Action::Fence(Fence::PreviousLaunch),
            ("griddepcontrol", []) if suffixes.has("launch_dependents") => Action::Nothing,
            ("fence", []) if suffixes.has("proxy") && suffixes.has("async") => {
                let space = suffixes.any_of(&["global", "shared::cta", "shared::cluster"]);
                let covers = |name| space.is_none_or(|space| space.starts_with(name));
                Action::Fence(Fence::Proxy { shared: covers("shared"), global: covers("global") })
            }
            // Tensor maps do not change on the emulator, and no memory has two addresses there.
            ("fence" | "membar", _)
                if suffixes
                    .find(|suffix| (suffix == "alias" || suffix == "tensormap::generic").then_some(()))
                    .is_some() =>
            {
                suffixes.0.clear();
                Action::Nothing
            }
            ("setmaxnreg", [_]) => {
                suffixes.0.clear();
                Action::Nothing
            }
            ("membar" | "fence", []) => {
                suffixes.any_of(&["gl", "sc", "mbarrier_init"]);
                Action::Fence(Fence::Memory(suffixes.ordering(Semantics::AcquireRelease)))
            }
            _ => return unsupported(),
        };
        if matches!(name, "bra" | "ret") {
            suffixes.has("uni");
        }
        self.emit(action, inputs, outputs);
        Ok(())
    }

    /// `bar` and `barrier`. `aligned` is true for `bar`, which implies `.aligned`.
    pub fn barrier(&mut self, aligned: bool, suffixes: &mut Suffixes, mut operands: &[Operand]) -> Decoded {
        if suffixes.has("warp") && suffixes.has("sync") {
            let [mask] = exactly(operands)?;
            let mask = self.input(mask, 32)?;
            self.emit(Action::Collective(Collective::Sync), mask, Vec::new());
            return Ok(());
        }
        suffixes.has("cta");
        let aligned = suffixes.has("aligned") || aligned;
        let Some(step) = suffixes.any_of(&["sync", "arrive", "red"]) else { return unsupported() };
        let (mut reduce, mut outputs, mut predicate) = (None, Vec::new(), vec![self.constant(0)]);
        if step == "red" {
            reduce = suffixes.choice(&[("popc", Vote::Count), ("and", Vote::All), ("or", Vote::Any)]);
            let (Some(vote), [result, middle @ .., vote_with]) = (reduce, operands) else { return unsupported() };
            let (ty, bits) = if vote == Vote::Count { ("u32", 32) } else { ("pred", 1) };
            suffixes.has(ty);
            (outputs, predicate, operands) = (self.output(result, bits)?, self.input(vote_with, 1)?, middle);
        }
        let (number, threads) = match operands {
            [number] if step != "arrive" => (number, &Operand::Immediate(0)),
            [number, threads] => (number, threads),
            _ => return Err("it takes a barrier number and a thread count (optional except for `arrive`)".to_owned()),
        };
        let inputs = [self.input(number, 32)?, self.input(threads, 32)?, predicate].concat();
        self.emit(Action::Barrier { waits: step != "arrive", reduce, aligned }, inputs, outputs);
        Ok(())
    }

    pub fn shuffle(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let modes =
            [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
        let (true, Some(mode), true) = (suffixes.has("sync"), suffixes.choice(&modes), suffixes.has("b32")) else {
            return unsupported();
        };
        let [result, sources @ ..] = exactly::<5>(operands)?;
        self.collective(Collective::Shuffle(mode), result, sources, 32)
    }

    pub fn vote(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let modes = [("all", Vote::All), ("any", Vote::Any), ("uni", Vote::Uniform), ("ballot", Vote::Ballot)];
        let (true, Some(vote)) = (suffixes.has("sync"), suffixes.choice(&modes)) else { return unsupported() };
        let (ty, bits) = if vote == Vote::Ballot { ("b32", 32) } else { ("pred", 1) };
        if !suffixes.has(ty) {
            return unsupported();
        }
        let [result, predicate, mask] = exactly(operands)?;
        let outputs = self.output(result, bits)?;
        let inputs = [self.input(predicate, 1)?, self.input(mask, 32)?].concat();
        self.emit(Action::Collective(Collective::Vote(vote)), inputs, outputs);
        Ok(())
    }

    pub fn match_redux_or_elect(&mut self, name: &str, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        let (true, [result, sources @ ..]) = (suffixes.has("sync"), operands) else { return unsupported() };
        let (collective, bits) = match (name, sources) {
            ("elect", [_]) => (Some(Collective::Elect), 32),
            ("match", [_, _]) => {
                let mode = suffixes.choice(&[("any", Collective::MatchAny), ("all", Collective::MatchAll)]);
                (mode, suffixes.choice(&[("b32", 32), ("b64", 64)]).ok_or("it needs `.b32` or `.b64`")?)
            }
            ("redux", [_, _]) => {
                let (op, ty) = (suffixes.choice(&COMBINING), suffixes.ty()?);
                (op.filter(|_| ty.bits == 32).and_then(|op| Pure::of(op, ty)).map(Collective::Reduce), 32)
            }
            _ => (None, 0),
        };
        let Some(collective) = collective else { return unsupported() };
        self.collective(collective, result, sources, bits)
    }

    /// Emits a collective whose `result` is `value` or `value|predicate`. The first source is `bits` wide, and the
    /// others are 32 bits.
    fn collective(&mut self, collective: Collective, result: &Operand, sources: &[Operand], bits: u8) -> Decoded {
        let (value, predicate) =
            if let Operand::Pair(pair) = result { (&pair[0], &pair[1]) } else { (result, &Operand::Sink) };
        let outputs = [self.output(value, 32)?, self.output(predicate, 1)?].concat();
        let inputs = [self.input(&sources[0], bits)?, self.inputs(&sources[1..], 32)?].concat();
        self.emit(Action::Collective(collective), inputs, outputs);
        Ok(())
    }
}
