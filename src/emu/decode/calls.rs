//! Calls, returns and indirect branches, as copies and plain branches.
//!
//! Each function has its own registers and one more, its link, which says to which of its calls it must return. A call
//! of a function that does not lie earlier in the body may be recursion. It saves the registers of all the functions
//! from the caller to the callee, which are those that it could overwrite, and moves to a new frame of local memory.

use super::decoder::{Decoder, Linkage, Stack};
use super::gather::{Routine, code_address};
use super::syntax::{Decoded, Suffixes, exactly};
use crate::emu::program::{Action, Address, Guard, Slot};
use crate::ptx::ast::{Instruction, LabelId, Operand, Space, Statement, Type};
use crate::ptx::isa::Op;

/// Whether any call could be recursion.
pub fn may_recurse(body: &[Statement], routines: &[Routine]) -> bool {
    routines.iter().enumerate().any(|(index, caller)| {
        body[caller.statements.clone()].iter().any(|statement| match statement {
            Statement::Instruction(call) if let Some((_, callee, _)) = call.as_any_call() => routines[index..]
                .iter()
                .any(|later| if let Operand::Name(name) = callee { later.name == name } else { later.addressed }),
            _ => false,
        })
    })
}

impl Decoder<'_> {
    fn trap(&mut self, reason: &'static str) -> Decoded {
        self.emit(Action::Trap(reason), Vec::new(), Vec::new());
        Ok(())
    }

    /// Jumps if `word` compares so with a constant.
    fn jump_if(&mut self, word: Slot, comparison: Op, constant: usize, label: LabelId) {
        let inputs = vec![word, self.constant(constant as u32)];
        let slot = self.temporary(comparison, Type::U32, inputs)[0];
        self.jump(label, Some(Guard { slot, negated: false }));
    }

    /// Jumps to `targets[index - first]`, by halving.
    pub fn switch(&mut self, index: Slot, first: usize, targets: &[LabelId]) {
        match *targets {
            [] => self.emit(Action::Trap("it returned from a function that nobody called"), Vec::new(), Vec::new()),
            [only] => self.jump(only, None),
            _ => {
                let ((low, high), upper) = (targets.split_at(targets.len() / 2), self.new_label());
                self.jump_if(index, Op::Ge, first + low.len(), upper);
                self.switch(index, first, low);
                self.place_label(upper);
                self.switch(index, first + low.len(), high);
            }
        }
    }

    /// Has the lanes whose guard is false jump over what `emit` emits, and hands `emit` the label that follows it.
    fn guarded_as_a_whole(&mut self, emit: impl FnOnce(&mut Self, LabelId) -> Decoded) -> Decoded {
        let end = self.new_label();
        if let Some(Guard { slot, negated }) = self.guard {
            self.jump(end, Some(Guard { slot, negated: !negated }));
        }
        emit(self, end).map(|()| self.place_label(end))
    }

    pub fn indexed_branch(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        suffixes.has("uni");
        let [index, table] = exactly(operands)?;
        let label = |operand: &Operand| if let Operand::Label(label) = operand { Some(*label) } else { None };
        let table = label(table).filter(|_| suffixes.has("idx")).and_then(|table| self.tables.get(&table));
        let targets = table.and_then(|table| table.iter().map(label).collect::<Option<Vec<_>>>());
        let mut targets = targets.ok_or("it is `brx.idx INDEX, TABLE`, after `TABLE: .branchtargets LABELS;`")?;
        let index = self.input(index, 32)?[0];
        self.guarded_as_a_whole(|decoder, _| {
            let beyond = decoder.new_label();
            targets.push(beyond);
            decoder.switch(index, 0, &targets);
            decoder.place_label(beyond);
            decoder.trap("the index of `brx.idx` is past its table")
        })
    }

    pub fn call(&mut self, suffixes: &mut Suffixes, instruction: &Instruction) -> Decoded {
        suffixes.has("uni");
        let (results, callee, arguments) =
            instruction.as_any_call().ok_or("a call is `call (RESULTS), FUNCTION, (ARGUMENTS)`")?;
        let functions = &self.routines[..self.routines.len() - 1];
        self.guarded_as_a_whole(|decoder, end| {
            let Operand::Name(name) = callee else {
                let address = decoder.low_input(callee, 32)?[0];
                for (index, function) in functions.iter().enumerate() {
                    if function.addressed && decoder.fits(function, results, arguments) {
                        let (other, own) = (decoder.new_label(), code_address(decoder.routines, function.name));
                        decoder.jump_if(address, Op::Ne, own.unwrap_or_default() as usize, other);
                        decoder.enter(index, results, arguments)?;
                        decoder.jump(end, None);
                        decoder.place_label(other);
                    }
                }
                return decoder.trap("no function of this call's prototype lies at that address");
            };
            match functions.iter().position(|function| function.name == name) {
                Some(index) if decoder.fits(&functions[index], results, arguments) => {
                    decoder.enter(index, results, arguments)
                }
                Some(_) => Err(format!("its results and arguments do not fit those of `{name:.80}`")),
                None if name == "__assertfail" => decoder.trap("an `assert` failed"),
                None => Err(format!("`{name:.80}` is not a `.func` with a body in this module")),
            }
        })
    }

    /// The bits of a value that is passed whole, if they are its own and not whatever the function takes.
    fn passed_bits(&self, operand: &Operand) -> Option<u64> {
        match operand {
            Operand::Register(id) => Some(self.kernel.registers[*id].ty.bits.into()),
            Operand::Vector(parts) => parts.iter().map(|part| self.passed_bits(part)).sum(),
            Operand::Variable(id, 0) if self.module.variables[*id].space == Space::Param => {
                Some(8 * self.module.variables[*id].bytes)
            }
            _ => None,
        }
    }

    fn fits(&self, function: &Routine, results: &[Operand], arguments: &[Operand]) -> bool {
        let agree = |formals: &[Operand], actuals: &[Operand]| {
            let agrees =
                |(formal, actual)| self.passed_bits(actual).is_none_or(|bits| self.passed_bits(formal) == Some(bits));
            formals.len() == actuals.len() && formals.iter().zip(actuals).all(agrees)
        };
        agree(&function.results, results) && agree(&function.parameters, arguments)
    }

    /// Moves `words` to or from consecutive words of memory.
    fn spill(&mut self, stores: bool, mut address: Address, base: &[Slot], words: &[Slot]) -> Decoded {
        for &word in words {
            self.check_size()?;
            if stores {
                self.emit(Action::Store { address, bytes: 4, strong: false }, [base, &[word]].concat(), Vec::new());
            } else {
                self.emit(Action::Load { address, bytes: 4, strong: false }, base.to_vec(), vec![word]);
            }
            address.offset += 4;
        }
        Ok(())
    }

    /// Moves the value of `operand`, which stands for `formal`, into fresh `words`, or else back from them.
    fn pass(&mut self, operand: &Operand, formal: &Operand, words: Option<Vec<Slot>>) -> Decoded<Vec<Slot>> {
        let (bits, stores) = (self.passed_bits(formal).unwrap_or_default(), words.is_some());
        let words = words.unwrap_or_else(|| self.fresh(bits.div_ceil(32) as usize));
        let parts = match operand {
            Operand::Variable(..) if self.passed_bits(operand).is_some() => {
                let (address, base) = self.address(&Operand::Address(Box::new(operand.clone()), 0), None)?;
                return self.spill(stores, address, &base, &words).map(|()| words);
            }
            Operand::Vector(parts) => parts.as_slice(),
            _ => std::slice::from_ref(operand),
        };
        let part_bits = bits.checked_div(parts.len() as u64).and_then(|bits| u8::try_from(bits).ok());
        let part_bits = part_bits.filter(|&bits| bits == 1 && parts.len() == 1 || bits.is_power_of_two() && bits >= 8);
        let bits = part_bits.ok_or("a value of this size is passed in a `.param`")?;
        if stores {
            self.unpack_into(parts, bits, &words)?;
        } else {
            let value = self.pack_from(parts, bits)?;
            self.copy(&value, &words);
        }
        Ok(words)
    }

    /// Carries values from one function to another, with the change of frame in between.
    fn carry(&mut self, [from, to, formals]: [&[Operand]; 3], between: impl FnOnce(&mut Self) -> Decoded) -> Decoded {
        let values = from.iter().zip(formals).map(|(from, formal)| self.pass(from, formal, None));
        let values = values.collect::<Decoded<Vec<_>>>()?;
        between(self)?;
        let mut moves = to.iter().zip(formals).zip(values);
        moves.try_for_each(|((to, formal), words)| self.pass(to, formal, Some(words)).map(drop))
    }

    /// For a call of `callee` that may be recursion: goes to a new frame, or comes back.
    fn change_frame(&mut self, callee: usize, enters: bool) -> Decoded {
        let Some(Stack { frame, first_saved, frame_bytes }) = self.stack.filter(|_| callee >= self.routine) else {
            return Ok(());
        };
        let registers = self.routines[self.routine].registers.start..self.routines[callee].registers.end;
        let links = self.linkages[self.routine..=callee].iter().map(|linkage| linkage.link);
        let saved: Vec<_> = registers.flat_map(|id| self.register(id)).chain(links).collect();
        let address = Address { space: Some(Space::Local), offset: first_saved as i64 };
        let (base, step) = ([frame, self.constant(0)], vec![frame, self.constant(frame_bytes as u32)]);
        if enters {
            self.spill(true, address, &base, &saved).map(|()| self.compute(Op::Add, Type::U32, step, vec![frame]))
        } else {
            self.compute(Op::Sub, Type::U32, step, vec![frame]);
            self.spill(false, address, &base, &saved)
        }
    }

    fn enter(&mut self, callee: usize, results: &[Operand], arguments: &[Operand]) -> Decoded {
        let (function, site) = (&self.routines[callee], self.new_label());
        let formals = &function.parameters;
        self.carry([arguments, formals, formals], |decoder| decoder.change_frame(callee, true))?;
        let Linkage { entry, link, ref mut sites, .. } = self.linkages[callee];
        let number = sites.len() as u32;
        sites.push(site);
        let number = self.constant(number);
        self.copy(&[number], &[link]);
        self.jump(entry, None);
        self.place_label(site);
        self.carry([&function.results, results, &function.results], |decoder| decoder.change_frame(callee, false))
    }
}
