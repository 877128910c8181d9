//! Makes a module acceptable to a GPU's driver, although some of its kernels cannot run.
//!
//! The driver refuses a whole module for one undefined name, or for one function that ptxas refuses. So each undefined
//! variable gets storage, and each such function gets a body that traps. No kernel that passes [`Reach::check`] uses
//! any of them. Every line keeps its number, and every kernel and variable its name.
//!
//! [`Reach::check`]: super::Reach::check

use super::edits::Edits;
use super::reach::{is_the_drivers, is_undefined};
use crate::ptx::Source;
use crate::ptx::ast::{Linkage, Module};
use std::collections::HashSet;

/// The text of `module` for the driver. It is the module's own text if nothing stands in the way.
#[allow(dead_code, reason = "only the GPU back end uses it")]
pub fn loadable(module: &Module) -> Source {
    let (source, mut edits, mut stubs) = (&module.source, Edits::new(&module.source), String::new());

    // A definition may follow an `.extern` declaration of a variable.
    let mut defined = HashSet::new();
    for declaration in &module.declarations {
        let (id, text) = (declaration.variable, &source.text);
        if is_undefined(module, id) && defined.insert(id) {
            let (shape, name) = (&text[declaration.shape.clone()], &module.variables[id].name);
            let dimensions = String::from_iter(text[declaration.dimensions.clone()].split_whitespace());
            let length = (module.variables[id].bytes / module.variables[id].ty.bytes()).max(1);
            stubs += &format!(
                "\n.visible {shape} {name}{};",
                dimensions.replace("[0]", "[]").replace("[]", &format!("[{length}]"))
            );
        }
    }

    // A function's prototypes must have the linkage of its definition, so they lose theirs.
    let aliases: HashSet<_> = module.aliases.iter().map(|alias| &alias.name).collect();
    let mut stubbed = HashSet::new();
    for function in &module.functions {
        let name = &function.name;
        if module.definition(name).is_none() && !is_the_drivers(name) && !aliases.contains(name) {
            if function.linkage != Linkage::Internal {
                edits.remove(function.span.start..function.signature.start);
            }
            if stubbed.insert(name) {
                stubs += &format!("\n{} {{ trap; }}", &source.text[function.signature.clone()]);
            }
        } else if function.objection.is_some() {
            edits.replace(function.body_start..function.span.end, " trap; }");
        }
    }
    let mut text = String::new();
    edits.apply(&mut text);
    Source::new(source.name.clone(), text + &stubs)
}
