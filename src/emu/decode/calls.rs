//! Lowers calls, returns and indirect branches to copies and plain branches.
//!
//! Each function has one fixed set of slots for its registers, and a link slot that says which call site to return to.
//! A call copies the arguments to the callee's parameters, sets the link, and branches.
//!
//! Callees normally come before their callers in the joined body, so a call to the same or a later function may be
//! recursive. Such a call saves the registers of every function from the caller to the callee, which are the ones that
//! it could overwrite, and moves to a new frame of local memory.

use super::decoder::{Decoder, Linkage, Stack};
use super::gather::{Routine, code_address};
use super::syntax::{Decoded, Suffixes, exactly};
use crate::emu::program::{Action, Address, Guard, Ordering, Reach, Slot};
use crate::ptx::ast::{Instruction, LabelId, Operand, Space, Statement, Type};
use crate::ptx::isa::Op;

/// Whether any call could be recursive, that is, could reach the calling function or a later one.
pub fn may_recurse(gathered: &super::gather::Gathered) -> bool {
    let last_addressed = gathered.routines.iter().rposition(|routine| routine.addressed);
    let last_reached = |statement: &Statement| match statement {
        Statement::Instruction(call) => match call.as_any_call()? {
            (_, Operand::Name(name), _) => gathered.functions.get(&**name).copied(),
            _ => last_addressed,
        },
        _ => None,
    };
    let mut callers =
        gathered.routines.iter().map(|caller| &gathered.joined.body[caller.statements.clone()]).enumerate();
    callers.any(|(index, body)| body.iter().filter_map(last_reached).any(|callee| callee >= index))
}

impl Decoder<'_> {
    fn trap(&mut self, reason: &'static str) -> Decoded {
        self.emit(Action::Trap(reason), Vec::new(), Vec::new());
        Ok(())
    }

    /// Emits a jump to `label` that is taken if `comparison` holds between `word` and `constant`.
    fn jump_if(&mut self, word: Slot, comparison: Op, constant: usize, label: LabelId) {
        let inputs = vec![word, self.constant(constant as u32)];
        let slot = self.temporary(comparison, Type::U32, inputs)[0];
        self.jump(label, Some(Guard { slot, negated: false }));
    }

    /// Emits a binary search that jumps to `targets[index - first]`. An index past the end selects the last target.
    pub fn switch(&mut self, index: Slot, first: usize, targets: &[LabelId]) {
        match *targets {
            [] => self.emit(Action::Trap("returned from a function that is never called"), Vec::new(), Vec::new()),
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

    /// Applies the current guard to a whole sequence: lanes whose guard is false jump over everything that `emit`
    /// emits. `emit` receives the label of the end of the sequence.
    fn guarded_as_a_whole(&mut self, emit: impl FnOnce(&mut Self, LabelId) -> Decoded) -> Decoded {
        let end = self.new_label();
        if let Some(Guard { slot, negated }) = self.guard {
            self.jump(end, Some(Guard { slot, negated: !negated }));
        }
        emit(self, end).map(|()| self.place_label(end))
    }

    /// `brx.idx`.
    pub fn indexed_branch(&mut self, suffixes: &mut Suffixes, operands: &[Operand]) -> Decoded {
        suffixes.has("uni");
        let [index, table] = exactly(operands)?;
        let label = |operand: &Operand| if let Operand::Label(label) = operand { Some(*label) } else { None };
        let table = label(table).filter(|_| suffixes.has("idx")).and_then(|table| self.tables.get(&table));
        let targets = table.and_then(|table| table.iter().map(label).collect::<Option<Vec<_>>>());
        let mut targets = targets.ok_or("expected `brx.idx INDEX, TABLE`, after `TABLE: .branchtargets LABELS;`")?;
        let index = self.input(index, 32)?[0];
        self.guarded_as_a_whole(|decoder, _| {
            let beyond = decoder.new_label();
            targets.push(beyond);
            decoder.switch(index, 0, &targets);
            decoder.place_label(beyond);
            decoder.trap("the index of `brx.idx` is past its table")
        })
    }

    /// `call`. An indirect call compares the address with that of each function whose address is taken and whose
    /// signature fits.
    pub fn call(&mut self, suffixes: &mut Suffixes, instruction: &Instruction) -> Decoded {
        suffixes.has("uni");
        let (results, callee, arguments) =
            instruction.as_any_call().ok_or("expected `call (RESULTS), FUNCTION, (ARGUMENTS)`")?;
        let functions = &self.routines[..self.routines.len() - 1];
        self.guarded_as_a_whole(|decoder, end| {
            let Operand::Name(name) = callee else {
                if !matches!(instruction.operands.last(), Some(last @ (Operand::Label(_) | Operand::Variable(..))) if last != callee) {
                    return Err("an indirect call must end with a prototype or a list of targets".to_owned());
                }
                let address = decoder.low_input(callee, 32)?[0];
                for (index, function) in functions.iter().enumerate() {
                    if function.addressed && decoder.fits(function, results, arguments) {
                        let other = decoder.new_label();
                        let candidate = code_address(decoder.module, function.name);
                        decoder.jump_if(address, Op::Ne, candidate.unwrap_or_default() as usize, other);
                        decoder.enter(index, results, arguments)?;
                        decoder.jump(end, None);
                        decoder.place_label(other);
                    }
                }
                return decoder.trap("no function with this call's prototype is at that address");
            };
            match decoder.functions.get(&**name).copied() {
                Some(index) if decoder.fits(&functions[index], results, arguments) => {
                    if arguments.iter().any(|argument| matches!(argument, Operand::Special(_))) {
                        return Err("an argument cannot be a special register; `mov` it to a register first".to_owned());
                    }
                    decoder.enter(index, results, arguments)
                }
                Some(_) => Err(format!("its results and arguments do not fit those of `{name:.80}`")),
                None if name == "vprintf" => decoder.print(results, arguments),
                None if name == "__assertfail" => decoder.trap("an `assert` failed"),
                None => Err(format!("`{name:.80}` is not a `.func` with a body in this module")),
            }
        })
    }

    /// A call of the driver's `vprintf`, into which nvcc turns `printf`.
    fn print(&mut self, results: &[Operand], arguments: &[Operand]) -> Decoded {
        let fit = |operands: &[Operand], bits| {
            operands.iter().all(|operand| self.passed_bits(operand).unwrap_or(bits) == bits)
        };
        if results.len() > 1 || arguments.len() != 2 || !fit(results, 32) || !fit(arguments, 64) {
            return Err("`vprintf` takes two 64-bit addresses, and returns 32 bits".to_owned());
        }
        let inputs = [self.pass(&arguments[0], 64, None)?, self.pass(&arguments[1], 64, None)?].concat();
        let (generic, _) = self.address(&Operand::Address(Box::new(Operand::Immediate(0)), 0), None)?;
        let count = self.fresh(1);
        self.emit(Action::Print(generic), inputs, count.clone());
        self.undefine_flag();
        results.first().map_or(Ok(()), |result| self.pass(result, 32, Some(count)).map(drop))
    }

    /// The size in bits of an argument or result, or `None` for an operand such as a constant, which takes the size of
    /// its formal parameter.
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

    /// Whether a call's results and arguments match those of `function` in number, size and kind of type.
    fn fits(&self, function: &Routine, results: &[Operand], arguments: &[Operand]) -> bool {
        let agree = |formals: &[Operand], actuals: &[Operand]| {
            let agrees = |(formal, actual): (&Operand, &Operand)| {
                let is_scalar = |operand: &Operand| !matches!(operand, Operand::Variable(..) | Operand::Vector(_));
                let types = [formal, actual].map(|operand| self.type_of(operand));
                self.passed_bits(actual).is_none_or(|bits| self.passed_bits(formal) == Some(bits))
                    && (!is_scalar(formal)
                        || !is_scalar(actual)
                        || types[0] == Type::PRED
                        || types[0].agrees_with(types[1]))
            };
            formals.len() == actuals.len() && formals.iter().zip(actuals).all(agrees)
        };
        agree(&function.results, results) && agree(&function.parameters, arguments)
    }

    /// Emits stores of `words` to consecutive words of memory if `stores`, and loads of them otherwise.
    fn spill(&mut self, stores: bool, mut address: Address, base: &[Slot], words: &[Slot]) -> Decoded {
        let ordering = Ordering::WEAK;
        for &word in words {
            self.check_size()?;
            if stores {
                self.emit(Action::Store { address, bytes: 4, ordering }, [base, &[word]].concat(), Vec::new());
            } else {
                self.emit(Action::Load { address, bytes: 4, ordering }, base.to_vec(), vec![word]);
            }
            address.offset += 4;
        }
        Ok(())
    }

    /// Moves one argument or result, of this many `bits`. If `words` is `None`, reads `operand` into new
    /// slots and returns them. Otherwise writes `words` to `operand`.
    fn pass(&mut self, operand: &Operand, bits: u64, words: Option<Vec<Slot>>) -> Decoded<Vec<Slot>> {
        let stores = words.is_some();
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
        let bits = part_bits.ok_or("a value of this size must be passed in a `.param`")?;
        if stores {
            self.unpack_into(parts, bits, &words)?;
        } else {
            let value = self.pack_from(parts, bits)?;
            self.copy(&value, &words);
        }
        Ok(words)
    }

    /// Passes values between a caller and a callee: reads all of `from`, emits the change of frame with `between`, and
    /// then writes all of `to`.
    fn carry(&mut self, [from, to, formals]: [&[Operand]; 3], between: impl FnOnce(&mut Self) -> Decoded) -> Decoded {
        let sizes = Vec::from_iter(formals.iter().map(|formal| self.passed_bits(formal).unwrap_or_default()));
        let values = from.iter().zip(&sizes).map(|(from, &bits)| self.pass(from, bits, None));
        let values = values.collect::<Decoded<Vec<_>>>()?;
        between(self)?;
        let mut moves = to.iter().zip(sizes).zip(values);
        moves.try_for_each(|((to, bits), words)| self.pass(to, bits, Some(words)).map(drop))
    }

    /// If a call of `callee` may be recursive, saves the registers and pushes a frame when `enters` is true, and pops
    /// the frame and restores the registers when it is false.
    fn change_frame(&mut self, callee: usize, enters: bool) -> Decoded {
        let Some(Stack { frame, first_saved, frame_bytes }) = self.stack.filter(|_| callee >= self.routine) else {
            return Ok(());
        };
        let registers = self.routines[self.routine].registers.start..self.routines[callee].registers.end;
        let links = self.linkages[self.routine..=callee].iter().map(|linkage| linkage.link);
        let saved: Vec<_> = registers.flat_map(|id| self.register(id)).chain(links).collect();
        let address =
            Address { space: Some(Space::Local), offset: first_saved as i64, is_tagged: false, reach: Reach::Unranked };
        let (base, step) = ([frame, self.constant(0)], vec![frame, self.constant(frame_bytes as u32)]);
        if enters {
            self.spill(true, address, &base, &saved).map(|()| self.compute(Op::Add, Type::U32, step, vec![frame]))
        } else {
            self.compute(Op::Sub, Type::U32, step, vec![frame]);
            self.spill(false, address, &base, &saved)
        }
    }

    /// Emits one call of the function with index `callee`, including the passing of its arguments and results.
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
        self.undefine_flag();
        self.carry([&function.results, results, &function.results], |decoder| decoder.change_frame(callee, false))
    }
}
