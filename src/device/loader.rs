//! A back end with a cache of modules, built-in and generated. A module is compiled once, when the first of its kernels
//! is used.

use super::{Backend, Kernel, Module, Modules, locked};
use crate::error::Result;
use crate::ptx::Source;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// The most modules in the cache. This is several times the number of built-in ones that a program can use. A kernel
/// that is still held keeps its module loaded, whether or not the cache has it.
const CAPACITY: usize = 128;

#[derive(PartialEq)]
enum Key {
    BuiltIn(String),
    /// The whole text, before it is linked.
    Generated(String),
}

struct Cached {
    key: Key,
    module: Box<dyn Module>,
    kernels: HashMap<String, Arc<Kernel>>,
}

/// A back end and the modules that it loads kernels from. Clones share the cache.
#[derive(Clone)]
pub struct Loader {
    pub device: Arc<dyn Backend>,
    modules: Arc<Modules>,
    /// The most recently used module is last.
    cache: Arc<Mutex<Vec<Cached>>>,
}

impl Loader {
    pub fn new(device: Arc<dyn Backend>, modules: Modules) -> Self {
        Self { device, modules: modules.into(), cache: Arc::default() }
    }

    pub fn modules(&self) -> &Modules {
        &self.modules
    }

    /// A kernel of the built-in module with this name.
    pub fn kernel(&self, module: &str, entry: &str) -> Result<Arc<Kernel>> {
        self.cached(Key::BuiltIn(module.into()), entry, || self.device.module(&self.modules.get(module)?))
    }

    /// A kernel of a module that the program supplies, which may call the primitives.
    pub fn generated(&self, text: &str, entry: &str) -> Result<Arc<Kernel>> {
        self.cached(Key::Generated(text.into()), entry, || self.linked(text))
    }

    /// Like [`Self::generated`], but several threads can compile different modules at once. The text must be known to be valid.
    #[cfg_attr(not(feature = "plonky3"), expect(dead_code, reason = "only an AIR has many modules"))]
    pub fn generated_concurrently(&self, text: &str, entry: &str) -> Result<Arc<Kernel>> {
        let key = Key::Generated(text.into());
        if locked(&self.cache).iter().any(|cached| cached.key == key) {
            return self.generated(text, entry);
        }
        let mut module = self.linked(text)?;
        module.compile_concurrently()?;
        self.cached(key, entry, || Ok(module))
    }

    fn linked(&self, text: &str) -> Result<Box<dyn Module>> {
        self.device.module(&self.modules.link(&Source::new("kernel.ptx", text))?)
    }

    fn cached(&self, key: Key, entry: &str, compile: impl FnOnce() -> Result<Box<dyn Module>>) -> Result<Arc<Kernel>> {
        let mut cache = locked(&self.cache);
        let cached = match cache.iter().rposition(|cached| cached.key == key) {
            Some(place) => cache.remove(place),
            None => Cached { key, module: compile()?, kernels: HashMap::new() },
        };
        if cache.len() == CAPACITY {
            cache.remove(0);
        }
        let Cached { module, kernels, .. } = cache.push_mut(cached);
        if !kernels.contains_key(entry) {
            kernels.insert(entry.into(), module.kernel(entry)?.into());
        }
        Ok(kernels[entry].clone())
    }
}
