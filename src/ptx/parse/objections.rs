//! Notes the syntax and the declarations that have a clear meaning, but that ptxas refuses.
//!
//! These do not stop the parser, because the linker may still mend or drop them: a file of primitives has no header,
//! and an inlined `[x - 4]` becomes `[x+-4]`. Each function keeps the first one in its body, which refuses the kernels
//! that reach that function. The module keeps the first of the others, which refuses every kernel.

use super::Parser;
use super::lex::Token;
use crate::ptx::ast::{Class, Function, Linkage, Space, Type, Variable};

impl Parser<'_> {
    /// Notes that ptxas would refuse the text at the token `at`.
    pub(super) fn object(&mut self, at: Token, message: &'static str) {
        if self.function.defined {
            let place = self.place(at, at.end());
            self.function.objection.get_or_insert((place, message));
        } else if self.objection.is_none() {
            self.objection = Some(self.source.error_at(&self.place(at, at.end()), message.to_owned()));
        }
    }

    /// Checks the order of the header. `previous` is the text of the directive before this one at module scope, if any.
    pub(super) fn check_header(&mut self, previous: Option<&str>, directive: Token) {
        let is_in_order = match (previous, directive.text) {
            (None, ".version") | (Some(".version" | ".target"), ".target") | (Some(".target"), ".address_size") => true,
            (None | Some(".version"), _) | (_, ".version" | ".target" | ".address_size") => false,
            _ => true,
        };
        if !is_in_order {
            self.object(directive, "a module must start with `.version`, `.target` and `.address_size`, in that order");
        }
    }

    /// Checks the type of a register or a variable, which is a vector if `lanes` is more than 1.
    pub(super) fn check_shape(&mut self, directive: Token, ty: Type, lanes: u64) {
        if ty.class == Class::Predicate && (directive.text != ".reg" || lanes > 1) {
            self.object(directive, "only a scalar register can be a predicate");
        } else if ty.bytes() * lanes > 16 {
            self.object(directive, "a vector is limited to 16 bytes");
        } else if directive.text == ".param" && lanes > 1 {
            self.object(directive, "a `.param` cannot be a vector; declare an array");
        }
    }

    pub(super) fn check_variable(&mut self, name: Token, variable: &Variable) {
        let &Variable { space, bytes, at_module_scope, is_extern, .. } = variable;
        let message = match space {
            Space::Local | Space::Param if at_module_scope => "this state space exists only inside a function",
            _ if at_module_scope && self.by_name.contains_key(name.text) => "a function has this name too",
            _ if is_extern && !variable.initial.is_empty() => "an `.extern` variable cannot have an initial value",
            Space::Shared | Space::Local | Space::Param if !variable.initial.is_empty() => {
                "only `.const` and `.global` variables can have initial values"
            }
            Space::Shared if bytes == 0 && !is_extern => {
                "dynamic shared memory must be declared `.extern .shared`, outside any function"
            }
            Space::Global | Space::Const | Space::Local if bytes == 0 && !is_extern => "this variable has no size",
            _ => return,
        };
        self.object(name, message);
    }

    /// Checks the function that has just been parsed.
    pub(super) fn check_function(&mut self, name: Token, function: &Function) {
        let message = match (function.max_threads, function.required_block) {
            _ if self.scopes[0].declared(name.text).is_some() => "a variable has this name too",
            _ if function.linkage == Linkage::Extern && function.defined => "an `.extern` function cannot have a body",
            (Some(_), _) | (_, Some(_)) if !function.is_entry => "only a kernel can have `.maxntid` or `.reqntid`",
            (Some(_), Some(_)) => "a kernel cannot have both `.maxntid` and `.reqntid`",
            _ => return,
        };
        self.object(name, message);
    }
}
