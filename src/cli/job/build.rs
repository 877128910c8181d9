//! Makes a job of a description: compiles and links the modules, and checks the symbols and launches against them.

use super::resolve::{Receiver, Resolver};
use super::{Description, Launch, Module, Sides, Value};
use crate::cli::kernel_source;
use crate::device::{Backend, Geometry, LaunchSpec, Limits, Modules, Parameter};
use crate::emu::spelling::{find, spelled};
use crate::error::{Error, Result};
use crate::lab::catalog::{Job, Setup, Signature, Subject, Symbol, unfilled_tables};
use crate::ptx::Source;
use crate::ptx::ast::{self, Variable};
use std::iter::repeat;
use std::path::Path;
use toml::Spanned;

/// No kernel has a parameter of more bytes, so a larger file is refused before it is read.
const MAX_ARGUMENT_BYTES: u64 = 1 << 15;

/// The name of the macro that `-D NAME=VALUE` defines.
fn macro_name(define: &str) -> &str {
    define.split_once('=').map_or(define, |(name, _)| name)
}

impl Description {
    /// The options for compiling one module: its own, and those of the command line, whose macros win.
    fn options_of(&self, module: &Spanned<Module>, given: &kernel_source::Options) -> kernel_source::Options {
        let (Module { defines, includes, nvcc_options, .. }, mut options) = (module.get_ref(), given.clone());
        let is_kept = |own: &&String| given.defines.iter().all(|define| macro_name(define) != macro_name(own));
        options.defines.extend(defines.iter().filter(is_kept).cloned());
        options.includes.extend(includes.iter().map(|folder| self.path(module.span(), folder)));
        options.nvcc_options.splice(..0, nvcc_options.iter().cloned());
        options
    }

    /// Reads or compiles the modules, and joins them into one that has yet to be linked with the primitives. `edited`
    /// takes the place of the first module.
    pub fn source(
        &self,
        edited: Option<&Path>,
        compiler: &kernel_source::Options,
        modules: &Modules,
        limits: &Limits,
    ) -> Result<Source> {
        let mut sources = Vec::new();
        for (module, path) in self.modules.iter().zip(self.module_paths()) {
            let (span, path) = edited.filter(|_| sources.is_empty()).map_or((module.span(), &*path), |to| (0..0, to));
            let source = self.options_of(module, compiler).read(path, limits, self.modules.len() > 1);
            sources.push(self.at(span, source)?);
        }
        modules.join(sources)
    }

    /// The `__constant__` or `__device__` variable that a user means by `name`.
    fn variable<'m>(&self, module: &'m ast::Module, name: &Spanned<String>) -> Result<&'m Variable> {
        let variables = || module.variables.iter().filter(|variable| variable.is_symbol());
        let names = Vec::from_iter(variables().map(|variable| &*variable.name));
        let found = find(&names, name.get_ref(), "variable").map_err(|message| self.mistake(name.span(), message))?;
        variables().find(|variable| variable.name == found && !variable.is_extern).ok_or_else(|| {
            let advice = "add the module that defines it, with --link or to the job's modules";
            self.mistake(name.span(), format!("the variable `{}` is undefined; {advice}", spelled(found)))
        })
    }

    fn symbols(&self, module: &ast::Module, resolver: &mut Resolver) -> Result<Vec<Symbol>> {
        let mut symbols = Vec::<(Symbol, bool)>::new();
        // The command line's symbols come last, and each takes the place of the job file's value for its variable.
        for (name, value) in self.symbols.iter().rev() {
            let (variable, is_in_file) = (self.variable(module, name)?, !name.span().is_empty());
            let (shown, wanted) = (spelled(&variable.name), variable.bytes);
            match symbols.iter().rfind(|(symbol, _)| symbol.name == variable.name) {
                Some((_, false)) if is_in_file => continue,
                Some(_) => return Err(self.mistake(name.span(), format!("the variable `{shown}` is filled twice"))),
                None => {}
            }
            let wrong_size = |given: String| format!("the variable `{shown}` has {wanted} bytes, and is given {given}");
            let check_size = |bytes: u64| match value.get_ref() {
                _ if bytes <= wanted => Ok(()),
                Value::Structure(_) => Err(Error::Input(wrong_size(format!("at least {bytes}")))),
                _ => Err(Error::Input(wrong_size(bytes.to_string()))),
            };
            let filled = resolver.value(value, Receiver { align: variable.align, check_size: &check_size })?;
            if filled.size() != wanted {
                return Err(self.mistake(value.span(), wrong_size(filled.size().to_string())));
            }
            symbols.push((Symbol { name: variable.name.clone(), value: filled }, is_in_file));
        }
        Ok(symbols.into_iter().map(|(symbol, _)| symbol).collect())
    }

    /// The values of a launch's arguments. Fails unless each has the size of its parameter.
    fn arguments(
        &self,
        launch: &Spanned<Launch>,
        kernel: &Signature,
        resolver: &mut Resolver,
    ) -> Result<Vec<Parameter>> {
        let list = launch.get_ref().args.as_ref();
        let (span, values) = list.map_or((launch.span(), &[][..]), |list| (list.span(), list.get_ref()));
        let check_size = |bytes: u64| match bytes {
            ..=MAX_ARGUMENT_BYTES => Ok(()),
            _ => Err(Error::Input(format!("{bytes} bytes are too many to pass by value; put them in a buffer"))),
        };
        let receivers =
            kernel.parameter_aligns().chain(repeat(1)).map(|align| Receiver { align, check_size: &check_size });
        let parameters = values.iter().zip(receivers).map(|(value, receiver)| resolver.value(value, receiver));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        let sizes = || parameters.iter().map(Parameter::size);
        let given = Vec::from_iter(sizes().zip(values).map(|(size, value)| (size, value.get_ref().describe(size))));
        let first_wrong = sizes().zip(kernel.parameter_bytes()).position(|(given, wanted)| given != wanted);
        self.at(first_wrong.map_or(span, |index| values[index].span()), kernel.check_arguments(&given))?;
        Ok(parameters)
    }

    fn launch(&self, launch: &Spanned<Launch>, module: &ast::Module, resolver: &mut Resolver) -> Result<LaunchSpec> {
        let &Launch { ref entry, grid, block, shared, cluster, cooperative, .. } = launch.get_ref();
        let kernel = match entry {
            Some(name) => self.at(name.span(), Signature::in_module(module, Some(name.get_ref())))?,
            None if self.file.is_some() && module.kernel_names().len() != 1 => {
                return Err(self.mistake(launch.span(), "this launch needs an `entry`, to say which kernel it runs"));
            }
            None => Signature::in_module(module, None)?,
        };
        let parameters = self.arguments(launch, &kernel, resolver)?;
        let (Some(Sides(grid)), Some(Sides(block))) = (grid, block) else {
            let message = match self.file {
                Some(_) => "a launch needs a `grid` and a `block`, as in grid = [64] and block = [128]",
                None => "a file of your own needs --grid and --block",
            };
            return Err(self.mistake(launch.span(), message));
        };
        let (shared_bytes, cluster) = (shared.map_or(0, |size| size.0), cluster.map(|sides| sides.0));
        let geometry = Geometry { grid, block, shared_bytes, cluster, cooperative };
        Ok(LaunchSpec { parameters, ..LaunchSpec::new(&kernel.entry, geometry) })
    }

    /// For each launch of a job file, the words that start a message about it.
    fn launch_places(&self, launches: &[LaunchSpec]) -> Vec<String> {
        let Some(file) = &self.file else { return Vec::new() };
        let line_ends = Vec::from_iter(file.text.match_indices('\n').map(|(offset, _)| offset));
        let place = |(index, launch): (usize, &LaunchSpec)| {
            let line = 1 + line_ends.partition_point(|&end| end < self.launches[index].span().start);
            format!("{}:{line}: launch {}, of `{}`", file.name, index + 1, spelled(&launch.entry))
        };
        launches.iter().enumerate().map(place).collect()
    }

    /// Makes the job, for `device`. `compiler` has the command line's options for CUDA C.
    pub fn build(&self, compiler: &kernel_source::Options, modules: &Modules, device: &dyn Backend) -> Result<Subject> {
        let source = self.source(None, compiler, modules, device.limits())?;
        let (module, resolver) = (modules.link_and_parse(&source)?, &mut Resolver::new(self));
        let symbols = self.symbols(&module, resolver)?;
        let saved = self.save.iter().map(|(name, _)| Ok(self.variable(&module, name)?.name.clone()));
        let saved_variables = saved.collect::<Result<_>>()?;
        let launches = self.launches.iter().map(|launch| self.launch(launch, &module, resolver));
        let launches = launches.collect::<Result<Vec<_>>>()?;
        let (buffers, tables) = resolver.buffers(device)?;
        let setup = Setup {
            buffer_names: self.buffers.iter().map(|(name, _)| name.get_ref().clone()).collect(),
            tables,
            tensor_maps: resolver.tensor_maps(&buffers, device)?,
            symbols,
            saved_variables,
            launch_places: self.launch_places(&launches),
            unfilled: Vec::new(),
        };
        let name = match &self.file {
            Some(file) if launches.len() > 1 => file.name.to_string(),
            _ => spelled(&launches[0].entry),
        };
        let mut job = Job { setup, ..Job::new(name, module.source.clone(), buffers, launches) };
        job.setup.unfilled = unfilled_tables(&module, &job);
        Ok(Subject { job, built_in: None, source: Some(source) })
    }
}
