//! `gptx kernels`.

use super::table::{Cell, Table};
use super::{backend, output};
use crate::error::Result;
use crate::lab::catalog::{self, BuiltIn, Requirements};
use serde_json::json;
use std::path::Path;

/// What a KERNEL on the command line is.
pub enum Named<'a> {
    BuiltIn(Box<dyn BuiltIn>),
    File(&'a Path),
}

impl<'a> Named<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        if text == "-" || text.contains(['.', '/']) {
            Ok(Self::File(Path::new(text)))
        } else {
            catalog::find(text).map(Self::BuiltIn)
        }
    }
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
            let module = match Named::parse(name)? {
                Named::BuiltIn(kernel) => modules.get(&kernel.module_name())?,
                Named::File(path) => modules.link(&backend::read_text(path)?)?,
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
