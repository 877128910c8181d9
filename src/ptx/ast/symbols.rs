//! How the functions and variables at module scope are declared. The linker needs this to rewrite their declarations.

use super::VariableId;
use std::ops::Range;

/// The linking directive that a declaration starts with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// No directive: other modules cannot see the name.
    #[default]
    Internal,
    /// `.extern`: the definition is elsewhere.
    Extern,
    /// `.weak`: a definition that yields to any other.
    Weak,
    /// `.common`: a definition that yields to a larger one.
    Common,
    /// `.visible`: the only definition, apart from those that yield.
    Visible,
}

impl Linkage {
    pub fn directive(self) -> &'static str {
        ["", ".extern", ".weak", ".common", ".visible"][self as usize]
    }

    pub fn named(directive: &str) -> Option<Self> {
        [Self::Extern, Self::Weak, Self::Common, Self::Visible].into_iter().find(|it| it.directive() == directive)
    }
}

/// One declaration of a variable at module scope. A variable has several if it is first declared `.extern`. The ranges
/// are bytes of the source text:
///
/// ```text
/// .visible .global .u32 a, b[2] = {1, 2};
/// ^ start  <-- shape -->   <------------>  declarator of `b`
///                           <->            dimensions
/// ```
#[derive(Clone, Debug)]
pub struct Declaration {
    pub variable: VariableId,
    pub linkage: Linkage,
    pub start: usize,
    pub shape: Range<usize>,
    /// From the name up to and including the `,` or `;` that follows.
    pub declarator: Range<usize>,
    pub dimensions: Range<usize>,
}

/// `.alias name, target;`. The parser replaces each use of an alias by the function that it stands for.
#[derive(Clone, Debug)]
pub struct Alias {
    pub name: String,
    /// The function that has the body, even if the directive names another alias.
    pub target: String,
    pub span: Range<usize>,
}
