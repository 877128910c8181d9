//! `gptx kernels`.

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
        let mut text = format!("{:<36}{:<8}{:>8}{:>14}\n", "kernel", "needs", "threads", "shared bytes");
        let mut rows = Vec::new();
        for kernel in catalog::built_ins() {
            let name = kernel.name();
            let Requirements { sm, threads, shared_bytes } = kernel.requirements();
            text += &format!("{name:<36}sm_{sm:<5}{threads:>8}{shared_bytes:>14}\n");
            rows.push(json!({
                "name": name,
                "module": kernel.module_name(),
                "sm": sm,
                "threads": threads,
                "shared_bytes": shared_bytes,
            }));
        }
        options.report(&output, &text, &json!({"kernels": rows}))
    }
}
