//! A back end with a cache of the built-in kernels, each of which is loaded when it is first used.

use super::watched::Watched;
use super::{Backend, Kernel, Modules, Watcher};
use crate::error::Result;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// The loaded kernels, by module and entry.
type Kernels = HashMap<(String, String), Arc<Kernel>>;

/// A back end and the modules that it loads kernels from. Clones share the cache.
#[derive(Clone)]
pub struct Loader {
    pub device: Arc<dyn Backend>,
    modules: Arc<Modules>,
    kernels: Arc<Mutex<Kernels>>,
}

impl Loader {
    pub fn new(device: Arc<dyn Backend>, modules: Modules) -> Self {
        Self { device, modules: modules.into(), kernels: Arc::default() }
    }

    pub fn modules(&self) -> &Modules {
        &self.modules
    }

    /// A loader that shares this one's cache, and whose calls `watcher` sees first.
    pub fn watched(&self, watcher: Arc<dyn Watcher>) -> Self {
        Self { device: Arc::new(Watched { device: self.device.clone(), watcher }), ..self.clone() }
    }

    pub fn kernel(&self, module: &str, entry: &str) -> Result<Arc<Kernel>> {
        let key = (module.into(), entry.into());
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = self.device.load(&self.modules.get(module)?, entry)?;
        Ok(kernels.entry(key).or_insert(kernel.into()).clone())
    }
}
