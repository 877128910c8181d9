//! Finds the functions and variables that a kernel can reach, and whether any of them keeps it from running.
//!
//! A kernel reaches what its instructions name, and what the initial values of those variables name. Naming a function
//! is not yet calling it: a table of virtual functions names many that a kernel never calls. Such a function is reached
//! only if the kernel has an indirect call whose arguments and results fit it.

use super::symbols::passed_bytes;
use crate::ptx::Result;
use crate::ptx::ast::{Function, Module, Operand, Place, Space, VariableId};
use std::collections::{BTreeSet, HashMap, HashSet};

/// The starts of the names of the functions with which a kernel launches another.
const LAUNCHERS: [&str; 3] = ["__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer"];

/// Whether a GPU's driver defines the function `name`, which a module then only declares.
pub fn is_the_drivers(name: &str) -> bool {
    let is_of_runtime = name.strip_prefix("cnp").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    matches!(name, "vprintf" | "vfprintf" | "__assertfail" | "malloc" | "free" | "__profile" | "cudaGraphLaunch")
        || name.starts_with("__cuda_syscall")
        || is_of_runtime
}

/// Whether the variable `id` needs a definition that `module` lacks. `.extern .shared` is dynamic shared memory.
pub fn is_undefined(module: &Module, id: VariableId) -> bool {
    module.variables[id].is_extern && module.variables[id].space != Space::Shared
}

/// The numbers of a call's results and arguments.
type Arity = [usize; 2];
/// The size in bytes of each result and argument. A constant has none.
type Sizes = Vec<Option<u64>>;

#[derive(Clone)]
pub struct Reach<'a> {
    module: &'a Module,
    /// The functions that may be called, with or without a body. The kernel is not among them.
    pub called: HashSet<&'a str>,
    /// Those of `called` that a chain of direct calls leads to.
    pub called_directly: HashSet<&'a str>,
    /// The functions whose addresses are taken.
    pub addressed: BTreeSet<&'a str>,
    /// Those of `addressed` that some indirect call fits.
    pub targets: BTreeSet<&'a str>,
    pub variables: BTreeSet<VariableId>,
    /// The indirect calls that have been found, and the addressed functions that none of them fits.
    indirect_calls: HashMap<Arity, HashSet<Sizes>>,
    unmatched: HashMap<Arity, Vec<(&'a Function, Sizes)>>,
    /// The functions that may be called but have not been visited, each with the place that leads to it.
    pending: Vec<(&'a str, &'a Place)>,
    /// The first reason why the kernel cannot run.
    obstacle: Option<(&'a Place, Obstacle<'a>)>,
}

#[derive(Clone, Copy)]
enum Obstacle<'a> {
    Objection(&'static str),
    /// A name with no definition, and whether it is a function or a variable.
    Undefined(&'a str, &'static str),
}

fn fits(call: &Sizes, function: &Sizes) -> bool {
    call.iter().zip(function).all(|(actual, formal)| actual.is_none() || actual == formal)
}

impl<'a> Reach<'a> {
    pub fn of(module: &'a Module, kernel: &'a Function) -> Self {
        let mut reach = Self {
            module,
            called: HashSet::new(),
            called_directly: HashSet::new(),
            addressed: BTreeSet::new(),
            targets: BTreeSet::new(),
            variables: BTreeSet::new(),
            indirect_calls: HashMap::new(),
            unmatched: HashMap::new(),
            pending: Vec::new(),
            obstacle: None,
        };
        reach.visit(kernel);
        reach.follow_calls();
        let mut callers = vec![kernel];
        while let Some(caller) = callers.pop() {
            let callees = caller.instructions().filter_map(|call| Some(call.as_call()?.1));
            callers.extend(
                callees.filter(|name| reach.called_directly.insert(name)).filter_map(|name| module.definition(name)),
            );
        }
        reach
    }

    /// Adds the functions whose addresses are taken elsewhere in the module, since an earlier kernel may have left one
    /// in memory. Nothing is added if that would keep this kernel from running.
    pub fn with_stored_pointers(self) -> Self {
        let module = self.module;
        if self.indirect_calls.is_empty() || self.obstacle.is_some() {
            return self;
        }
        let instructions = || module.functions.iter().flat_map(Function::instructions);
        let Some(anywhere) = instructions().next().map(|first| &first.place) else { return self };
        let operands = instructions().filter(|other| other.as_call().is_none()).flat_map(|other| &other.operands);
        let mut wider = self.clone();
        for operand in operands.chain(module.variables.iter().flat_map(|variable| &variable.initial)) {
            operand.leaves(&mut |leaf| match leaf {
                Operand::Name(name) if module.definition(name).is_some() => wider.take_address(name, anywhere),
                _ => {}
            });
        }
        wider.follow_calls();
        if wider.obstacle.is_some() { self } else { wider }
    }

    fn follow_calls(&mut self) {
        while let Some((name, place)) = self.pending.pop() {
            match self.module.definition(name) {
                _ if !self.called.insert(name) => {}
                Some(function) if function.is_entry => {}
                Some(function) => self.visit(function),
                None if is_the_drivers(name) => {}
                None => _ = self.obstacle.get_or_insert((place, Obstacle::Undefined(name, "function"))),
            }
        }
    }

    fn sizes(&self, function: &Function, [results, values]: [&[Operand]; 2]) -> (Arity, Sizes) {
        let sizes = results.iter().chain(values).map(|operand| passed_bytes(self.module, function, operand));
        ([results.len(), values.len()], sizes.collect())
    }

    fn visit(&mut self, function: &'a Function) {
        if let Some((place, reason)) = &function.objection {
            self.obstacle.get_or_insert((place, Obstacle::Objection(reason)));
        }
        for formal in function.results.iter().chain(&function.parameters) {
            self.variables.extend(if let Operand::Variable(id, _) = formal { Some(*id) } else { None });
        }
        for instruction in function.instructions() {
            let place = &instruction.place;
            match instruction.as_any_call() {
                Some((results, Operand::Name(callee), arguments)) => {
                    self.pending.push((callee, place));
                    results.iter().chain(arguments).for_each(|operand| self.use_operand(operand, place));
                    continue;
                }
                Some((results, _, arguments)) => {
                    self.call_indirectly(self.sizes(function, [results, arguments]), place)
                }
                None => {}
            }
            instruction.operands.iter().for_each(|operand| self.use_operand(operand, place));
        }
    }

    fn use_operand(&mut self, operand: &'a Operand, place: &'a Place) {
        let (module, mut values, mut next) = (self.module, Vec::new(), Some(operand));
        while let Some(operand) = next {
            operand.leaves(&mut |leaf| match leaf {
                Operand::Variable(id, _) if self.variables.insert(*id) => {
                    if is_undefined(module, *id) {
                        self.obstacle
                            .get_or_insert((place, Obstacle::Undefined(&module.variables[*id].name, "variable")));
                    }
                    values.extend(&module.variables[*id].initial);
                }
                Operand::Name(name) => self.take_address(name, place),
                _ => {}
            });
            next = values.pop();
        }
    }

    fn take_address(&mut self, name: &'a str, place: &'a Place) {
        let function = self.module.by_name.get(name).map(|&index| &self.module.functions[index]);
        let Some(function) = function.filter(|function| self.addressed.insert(name) && !function.is_entry) else {
            return;
        };
        let (arity, sizes) = self.sizes(function, [&function.results, &function.parameters]);
        if self.indirect_calls.get(&arity).is_some_and(|calls| calls.iter().any(|call| fits(call, &sizes))) {
            self.targets.insert(name);
            self.pending.push((name, place));
        } else {
            self.unmatched.entry(arity).or_default().push((function, sizes));
        }
    }

    fn call_indirectly(&mut self, (arity, call): (Arity, Sizes), place: &'a Place) {
        if self.indirect_calls.entry(arity).or_default().insert(call.clone()) {
            for (function, _) in
                self.unmatched.entry(arity).or_default().extract_if(.., |(_, sizes)| fits(&call, sizes))
            {
                self.targets.insert(&function.name);
                self.pending.push((&function.name, place));
            }
        }
    }

    /// Fails if the kernel reaches a name that has no definition, or text that ptxas refuses. `spelled` gives a
    /// symbol's name in the source.
    pub fn check(&self, spelled: impl Fn(&str) -> String) -> Result<()> {
        if let Some(objection) = &self.module.objection {
            return Err(objection.clone());
        }
        let Some((place, obstacle)) = self.obstacle else { return Ok(()) };
        let message = match obstacle {
            Obstacle::Objection(reason) => reason.to_owned(),
            Obstacle::Undefined(name, _) if LAUNCHERS.iter().any(|start| name.starts_with(start)) => format!(
                "the kernel uses dynamic parallelism (`{name:.80}`), which the emulator lacks. A GPU could \
                 run it only with CUDA's device runtime library, which is not linked; make each launch a \
                 step of its own"
            ),
            Obstacle::Undefined(name, kind) => format!(
                "the {kind} `{:.200}` is undefined; link the module that defines it. It must be \
                 `.visible` there, as `nvcc -rdc=true` makes it",
                spelled(name)
            ),
        };
        Err(self.module.source.error_at(place, message))
    }
}
