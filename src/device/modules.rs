//! The PTX that `build.rs` embedded: the primitives, and each kernel's module.

use crate::error::{Error, Result};
use crate::ptx::ast::Module;
use crate::ptx::{self, Library, Source};

struct Embedded {
    name: &'static str,
    /// The file name that messages use.
    file: &'static str,
    /// The PTX before and after the primitives are linked in, both gzipped.
    unlinked: &'static [u8],
    linked: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The source of linked modules. They come as the build linked them, or are linked again if a primitive is replaced.
#[derive(Clone)]
pub struct Modules {
    library: Library,
    replaced: Vec<String>,
}

impl Default for Modules {
    fn default() -> Self {
        let mut library = Library::default();
        for &(file, text) in PRIMITIVE_FILES {
            library.add(&Source::new(file, text)).expect("the build linked these files");
        }
        Self { library, replaced: Vec::new() }
    }
}

impl Modules {
    /// Finds a primitive by the name that a user typed. `shiftRoot32` and `shift-root32` are `shift_root32`, and
    /// `multiply` is `mul`.
    pub fn primitive(&self, typed: &str) -> Result<&str> {
        let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "").replace("multiply", "mul");
        self.library.names().find(|name| plain(name) == plain(typed)).ok_or_else(|| {
            Error::Input(format!("there is no primitive {typed:?}; the choices are {}", self.primitives().join(", ")))
        })
    }

    /// The names of the primitives, sorted.
    pub fn primitives(&self) -> Vec<&str> {
        self.library.names().collect()
    }

    pub fn has_primitive(&self, name: &str) -> bool {
        self.library.names().any(|known| known == name)
    }

    pub fn replaced(&self) -> &[String] {
        &self.replaced
    }

    pub fn replace(&mut self, primitive: &str, source: Source) -> Result<()> {
        let name = self.primitive(primitive)?.to_owned();
        if self.replaced.contains(&name) {
            return Err(Error::Input(format!("`{name}` is replaced twice")));
        }
        self.library.replace(&name, &source)?;
        self.replaced.push(name);
        Ok(())
    }

    /// The replaced primitives that the module `linked` never calls.
    pub fn idle_replacements(&self, linked: &Source) -> impl Iterator<Item = &String> {
        self.replaced.iter().filter(|primitive| !self.library.is_inlined_in(primitive, linked))
    }

    /// Links a module that calls the primitives.
    pub fn link(&self, source: &Source) -> Result<Source> {
        Ok(self.library.link(source)?)
    }

    /// Joins several modules into one, in which each `.extern` function and variable has its definition. The result has
    /// yet to be linked with the primitives.
    pub fn join(&self, sources: Vec<Source>) -> Result<Source> {
        Ok(ptx::join(&sources)?)
    }

    /// Links a module that calls the primitives, and parses the result.
    pub fn link_and_parse(&self, source: &Source) -> Result<Module> {
        Ok(self.library.link_and_parse(source)?)
    }

    /// A built-in module, linked.
    pub fn get(&self, name: &str) -> Result<Source> {
        let module = MODULES
            .iter()
            .find(|module| module.name == name)
            .ok_or_else(|| Error::Input(format!("there is no module {name:?}")))?;
        let packed = if self.replaced.is_empty() { module.linked } else { module.unlinked };
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(packed)).expect("the build packed text");
        let source = Source::new(module.file, text);
        if self.replaced.is_empty() { Ok(source) } else { self.link(&source) }
    }
}
