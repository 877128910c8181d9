//! A module that the driver has compiled: its kernels, and the variables that they share.

use super::driver::{self, Status};
use super::{Gpu, InContext};
use crate::device::{Geometry, Handle, ModuleVariable, RawBuffer};
use crate::emu::spelling::spelled;
use crate::error::{Error, Result};
use crate::ptx::ast::{Function, Operand, Space, Variable};
use crate::ptx::{Reach, Source, loadable, parse};
use cust::sys::{self, CUjit_option};
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, PoisonError};

/// The most blocks that a cluster may have on every card that has clusters.
const PORTABLE_CLUSTER_BLOCKS: usize = 8;

/// What the PTX says of a `.global` or `.const` variable at module scope.
struct Declared {
    name: String,
    is_constant: bool,
    has_initial_value: bool,
}

struct Module {
    handle: sys::CUmodule,
    variables: Vec<Declared>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}
// SAFETY: the driver does its own locking.
unsafe impl Sync for Module {}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module was loaded, and the only handle to it goes here.
        unsafe { sys::cuModuleUnload(self.handle) };
    }
}

/// One kernel of a module.
pub struct Loaded {
    module: Arc<InContext<Module>>,
    pub function: sys::CUfunction,
    /// The kernel's header, for checking launches.
    header: Function,
    parameter_bytes: Vec<u64>,
    /// Whether it has `griddepcontrol.wait`, and so may start before the previous launch has ended.
    pub overlaps: bool,
    /// The limit that has been set on its dynamic shared memory. It only grows, since other threads may be about to
    /// launch it.
    shared_bytes: Mutex<u64>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Loaded {}
// SAFETY: the driver does its own locking.
unsafe impl Sync for Loaded {}

fn declared(variable: &Variable) -> Option<Declared> {
    let is_constant = variable.space == Space::Const;
    variable.is_symbol().then(|| Declared {
        name: variable.name.clone(),
        is_constant,
        has_initial_value: !variable.initial.is_empty(),
    })
}

impl Gpu {
    fn compile(&self, module: &Source) -> Result<sys::CUmodule> {
        let text =
            CString::new(&*module.text).map_err(|_| Error::Input(format!("{} holds a NUL character", module.name)))?;
        let (mut handle, mut log) = (std::ptr::null_mut(), vec![0u8; 1 << 14]);
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
        // SAFETY: the text ends with a NUL, the two arrays have two entries, and the log is longer than it is said to
        // be.
        let status = unsafe {
            sys::cuModuleLoadDataEx(&mut handle, text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        };
        let doing = format!("compiling {} for sm_{}", module.name, self.limits.sm);
        status.during(&self.name, &doing).map(|()| handle).map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::Resource(format!(
                "{error}\nThe compiler's log, whose lines are those of `gptx kernels --dump`:\n{}",
                log.trim_end()
            ))
        })
    }

    /// Compiles `source` once, and finds each of `entries` in it.
    pub(super) fn load_kernels(&self, source: &Source, entries: &[&str]) -> Result<Vec<Loaded>> {
        let parsed = parse(source)?;
        let find = |entry: &&str| {
            let (kernel, target) = parsed.entry(entry)?;
            Reach::of(&parsed, kernel).check(spelled)?;
            let refusal = |reason| Error::Resource(format!("{} cannot load `{}`: {reason}", self.name, spelled(entry)));
            self.limits.check_target(target).map_err(refusal).map(|()| kernel)
        };
        let kernels = entries.iter().map(find).collect::<Result<Vec<_>>>()?;
        self.enter()?;
        let variables = parsed.variables.iter().filter_map(declared).collect();
        let module = Arc::new(self.in_context(Module { handle: self.compile(&loadable(&parsed))?, variables }));
        if let Some(fault) = &self.untested {
            return Err(Error::Resource(format!("the test of the carry flag could not run: {fault}")));
        }
        let bytes = |parameter: &Operand| {
            if let Operand::Variable(id, _) = parameter { parsed.variables[*id].bytes } else { 0 }
        };
        let load = |kernel: &Function| {
            let name = CString::new(&*kernel.name).expect("the parser found this name");
            let mut function = std::ptr::null_mut();
            // SAFETY: the module is loaded, and the name ends with a NUL.
            unsafe { sys::cuModuleGetFunction(&mut function, module.value.handle, name.as_ptr()) }
                .during(&self.name, &format!("finding `{}`", spelled(&kernel.name)))?;
            Ok(Loaded {
                module: module.clone(),
                function,
                parameter_bytes: kernel.parameters.iter().map(bytes).collect(),
                overlaps: kernel.instructions().any(|instruction| instruction.opcode == "griddepcontrol.wait"),
                header: kernel.header(),
                shared_bytes: Mutex::new(0),
            })
        };
        kernels.into_iter().map(load).collect()
    }

    /// The variables of a kernel's module, without any that the driver's compiler has removed.
    pub(super) fn variables_of(&self, Loaded { module, .. }: &Loaded) -> Result<Vec<ModuleVariable>> {
        self.enter()?;
        let mut variables = Vec::new();
        for &Declared { ref name, is_constant, has_initial_value } in &module.value.variables {
            let (symbol, mut address, mut bytes) = (CString::new(&**name).expect("the parser found this name"), 0, 0);
            // SAFETY: the module is loaded, the name ends with a NUL, and the driver writes one number to each result.
            let status =
                unsafe { driver::cuModuleGetGlobal_v2(&mut address, &mut bytes, module.value.handle, symbol.as_ptr()) };
            if status != driver::NOT_FOUND {
                status.during(&self.name, &format!("finding `{}`", spelled(name)))?;
                let handle = Handle::new(module.clone());
                let memory = RawBuffer { address, bytes: bytes as u64, handle, leases: Vec::new() };
                variables.push(ModuleVariable { name: name.clone(), memory, is_constant, has_initial_value });
            }
        }
        Ok(variables)
    }

    /// Refuses a launch that the card cannot make, and raises the kernel's limits to what the launch needs.
    pub(super) fn allow_launch(&self, kernel: &Loaded, geometry: &Geometry, arguments: &[Vec<u8>]) -> Result<()> {
        let refusal = |reason| Error::Resource(format!("{} refuses the launch: {reason}", self.name));
        let checked = self.limits.check_launch(&kernel.header, 0, geometry, &kernel.parameter_bytes, arguments);
        let cluster_blocks = checked.map_err(refusal)?.ranks;
        let set = |attribute, value, doing| {
            self.enter()?;
            // SAFETY: the kernel's module is loaded.
            unsafe { driver::cuFuncSetAttribute(kernel.function, attribute, value) }.during(&self.name, doing)
        };
        let mut allowed = kernel.shared_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        if geometry.shared_bytes > *allowed {
            set(driver::MAX_DYNAMIC_SHARED_BYTES, geometry.shared_bytes as i32, "reserving shared memory")?;
            *allowed = geometry.shared_bytes;
        }
        if cluster_blocks > PORTABLE_CLUSTER_BLOCKS {
            set(driver::NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, "allowing a cluster of more than 8 blocks")?;
        }
        if geometry.cooperative {
            // Only the driver knows the kernel's registers and static shared memory.
            let (blocks, each) = (geometry.blocks(), self.resident_blocks(kernel, geometry)?);
            let resident = each * u64::from(self.limits.multiprocessors);
            if blocks > resident {
                return Err(refusal(format!(
                    "a cooperative launch needs all its {blocks} blocks resident at once, and with this kernel's \
                     registers and shared memory the card holds at most {resident}: {each} on each multiprocessor"
                )));
            }
        }
        Ok(())
    }

    /// The most blocks of a launch that one multiprocessor holds at once.
    fn resident_blocks(&self, kernel: &Loaded, geometry: &Geometry) -> Result<u64> {
        let (mut blocks, threads, shared_bytes) = (0, geometry.threads() as i32, geometry.shared_bytes as usize);
        self.enter()?;
        // SAFETY: the kernel's module is loaded, and the driver writes one int.
        unsafe {
            driver::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, kernel.function, threads, shared_bytes)
        }
        .during(&self.name, "asking how many blocks can be resident")?;
        Ok(blocks as u64)
    }
}
