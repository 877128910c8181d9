//! A device with its built-in kernels, each loaded when it is first used.

use super::watched::Watched;
use super::{Backend, Kernel, Watcher};
use crate::device::Modules;
use crate::error::Result;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// By module and entry.
type Kernels = HashMap<(String, String), Arc<Kernel>>;

/// Clones share the kernels.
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

    /// The same device and kernels, behind `watcher`.
    pub fn watched(&self, watcher: Arc<dyn Watcher>) -> Self {
        Self { device: Arc::new(Watched { device: self.device.clone(), watcher }), ..self.clone() }
    }

    pub fn kernel(&self, module: &str, entry: &str) -> Result<Arc<Kernel>> {
        let (mut kernels, key) =
            (self.kernels.lock().unwrap_or_else(PoisonError::into_inner), (module.into(), entry.into()));
        if let Some(kernel) = kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = self.device.load(&self.modules.get(module)?, entry)?;
        Ok(kernels.entry(key).or_insert(kernel.into()).clone())
    }
}
