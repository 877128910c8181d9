//! `gptx kernels`.

use super::table::{Cell, Table};
use super::{backend, output};
use crate::error::Result;
use crate::lab::catalog::{self, BuiltIn, Requirements};
use serde_json::json;
use std::path::Path;

/// Whether a KERNEL on the command line names a file, and not a built-in kernel.
pub fn is_file(kernel: &str) -> bool {
    kernel == "-" || kernel.contains(['.', '/'])
}

/// List the built-in kernels, or print one's linked PTX
#[derive(clap::Args)]
pub struct Arguments {
    /// Print the linked PTX of a built-in kernel, or of a .ptx file that calls the primitives
    #[arg(long, value_name = "KERNEL", conflicts_with = "json")]
    dump: Option<String>,
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules) = (options.open()?, backend.modules()?);
        if let Some(name) = &self.dump {
            let module = if is_file(name) {
                modules.link(&backend::read_text(Path::new(name))?)?
            } else {
                modules.get(&catalog::find(name)?.module_name())?
            };
            return output.write(|to| to.write_all(module.text.as_bytes()));
        }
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
        options.report(&output, &table.text(), &json!({"kernels": table.json()}))
    }
}
