//! `gptx kernels`: lists the built-in kernels or those of a user's file, or prints a kernel's linked PTX.

use super::job::Description;
use super::table::{Cell, Table};
use super::{backend, kernel_source, output};
use crate::emu::spelling;
use crate::error::Result;
use crate::lab::catalog::{self, BuiltIn, Requirements};
use crate::ptx::ast::{Function, Module, Operand, Space, Variable};
use serde_json::{Value, json};
use std::path::Path;

/// Whether a KERNEL on the command line names a file, and not a built-in kernel.
pub fn is_file(kernel: &str) -> bool {
    kernel == "-" || kernel.contains(['.', '/'])
}

/// List the built-in kernels or those of a file, or print linked PTX
#[derive(clap::Args)]
pub struct Arguments {
    /// List the kernels of this .ptx, .cu or job file with their parameters, and its variables
    #[arg(conflicts_with = "dump")]
    file: Option<String>,
    /// Print the linked PTX of a built-in kernel, or of a .ptx, .cu or job file that calls the primitives
    #[arg(long, value_name = "KERNEL", conflicts_with = "json")]
    dump: Option<String>,
    #[command(flatten)]
    compiler: kernel_source::Options,
}

fn built_ins() -> (String, Value) {
    let row = |kernel: Box<dyn BuiltIn>| {
        let Requirements { sm, threads, shared_bytes } = kernel.requirements();
        [
            Cell::text("kernel", kernel.name()).json("name", kernel.name()),
            Cell::hidden("module", kernel.module_name()),
            Cell::text("needs", format!("sm_{sm}")).json("sm", sm),
            Cell::number("threads", threads).json("threads", threads),
            Cell::number("shared bytes", shared_bytes).json("shared_bytes", shared_bytes),
        ]
    };
    let table = Table::from_iter(catalog::built_ins().into_iter().map(row));
    (table.text(), json!({"kernels": table.json()}))
}

/// The row of a user's kernel. Its parameters have their C++ types if its name is mangled, and otherwise PTX's.
fn kernel_row(module: &Module, kernel: &Function, name: String) -> [Cell; 4] {
    let variable =
        |operand: &Operand| if let Operand::Variable(id, _) = operand { Some(&module.variables[*id]) } else { None };
    let parameters = Vec::from_iter(kernel.parameters.iter().filter_map(variable));
    // The names that nvcc gives to parameters only repeat the kernel's.
    let declared = |Variable { name, ty, bytes, .. }: &Variable| {
        let length = if *bytes > ty.bytes() { format!("[{}]", bytes / ty.bytes()) } else { String::new() };
        if name.starts_with(&format!("{}_param_", kernel.name)) {
            format!(".{ty}{length}")
        } else {
            format!(".{ty} {name}{length}")
        }
    };
    let list = |text: &dyn Fn(&Variable) -> String| Vec::from_iter(parameters.iter().map(|one| text(one))).join(", ");
    let signature = spelling::parameters(&kernel.name).unwrap_or_else(|| format!("({})", list(&declared)));
    let stored = |parameter: &&Variable| {
        let Variable { name, ty, bytes, .. } = parameter;
        json!({"name": spelling::spelled(name), "type": ty.to_string(), "bytes": bytes})
    };
    let threads = match (kernel.required_block, kernel.max_threads) {
        (Some([x, y, z]), _) => format!("{x},{y},{z}"),
        (None, Some(most)) => format!("at most {most}"),
        (None, None) => "any".to_owned(),
    };
    [
        Cell::text("kernel", &name).json("name", &name).json("symbol", &kernel.name).json("sm", module.target),
        Cell::text("parameters", &signature).json("signature", &signature),
        Cell::text("bytes", list(&|one| one.bytes.to_string()))
            .json("parameters", Value::from_iter(parameters.iter().map(stored))),
        Cell::text("threads", threads).json("max_threads", kernel.max_threads).json("block", kernel.required_block),
    ]
}

/// The row of a variable that `--symbol` can fill.
fn variable_row(Variable { name: symbol, space, bytes, initial, .. }: &Variable, name: String) -> [Cell; 4] {
    let has_value = !initial.is_empty();
    [
        Cell::text("variable", &name).json("name", &name).json("symbol", symbol),
        Cell::text("memory", space.name()).json("memory", space.name()),
        Cell::number("bytes", bytes).json("bytes", bytes),
        Cell::text("initialiser", if has_value { "yes" } else { "no" }).json("initialised", has_value),
    ]
}

/// The kernels and the variables of a user's module, under names that `--entry` and `--symbol` take.
fn contents(module: &Module) -> (String, Value) {
    let kernels = Vec::from_iter(module.functions.iter().filter(|function| function.is_entry && function.defined));
    let names = spelling::distinct(&Vec::from_iter(kernels.iter().map(|kernel| &*kernel.name)));
    let kernels = Table::from_iter(kernels.iter().zip(names).map(|(kernel, name)| kernel_row(module, kernel, name)));
    // nvcc names its own variables, such as string literals, with a `$` or `__unnamed_`.
    let is_listed = |Variable { name, space, at_module_scope, .. }: &&Variable| {
        let is_generated = name.starts_with('$') || name.starts_with("__unnamed_");
        *at_module_scope && matches!(space, Space::Global | Space::Const) && !is_generated
    };
    let variables = Vec::from_iter(module.variables.iter().filter(is_listed));
    let names = spelling::distinct(&Vec::from_iter(variables.iter().map(|variable| &*variable.name)));
    let variables = Table::from_iter(variables.iter().zip(names).map(|(variable, name)| variable_row(variable, name)));

    let mut sections = [kernels.text(), variables.text()];
    if sections[0].is_empty() {
        sections[0] = "There is no kernel. A template gives one only if the file instantiates it.\n".to_owned();
    }
    (
        sections.join("\n").trim_end().to_owned() + "\n",
        json!({"kernels": kernels.json(), "variables": variables.json()}),
    )
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules) = (options.open()?, backend.modules()?);
        let (files, limits) = (self.file.iter().chain(&self.dump).map(Path::new), &backend.emu_profile.limits);
        let job = files.clone().find(|path| Description::is_job_file(path)).map(Description::read).transpose()?;
        let job_modules = job.as_ref().map_or(Vec::new(), Description::module_paths);
        self.compiler.require_use(files.chain(job_modules.iter().map(|path| &**path)))?;
        let read = |file: &str| match &job {
            Some(job) => job.source(None, &self.compiler, &modules, limits),
            None => self.compiler.read(Path::new(file), limits, false),
        };
        if let Some(name) = &self.dump {
            let module = if is_file(name) {
                modules.link(&read(name)?)?
            } else {
                modules.get(&catalog::find(name)?.module_name())?
            };
            return output.write(|to| to.write_all(module.text.as_bytes()));
        }
        let (text, json) = match &self.file {
            Some(file) => contents(&modules.link_and_parse(&read(file)?)?),
            None => built_ins(),
        };
        options.report(&output, &text, &json)
    }
}
