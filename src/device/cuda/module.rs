//! A module that the driver compiles: its kernels, and the variables that they share.

use super::Gpu;
use super::context::Owned;
use super::driver::{self, Raw};
use super::status::Status;
use crate::device::{Geometry, Handle, Kernel, Module, ModuleVariable, RawBuffer, locked};
use crate::emu::spelling::spelled;
use crate::error::{Error, Result};
use crate::ptx::ast::{self, Function, Operand, Space, Variable};
use crate::ptx::{Reach, Source, loadable, parse};
use std::ffi::{CStr, CString, c_int};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

/// The most blocks that a cluster may have on every card that has clusters.
const PORTABLE_CLUSTER_BLOCKS: usize = 8;
/// `CU_JIT_ERROR_LOG_BUFFER` and `CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES`.
const LOG_OPTIONS: [c_int; 2] = [5, 6];
/// `CU_JIT_INPUT_PTX`.
const PTX_INPUT: c_int = 1;

/// What the PTX says of a `.global` or `.const` variable at module scope.
struct Declared {
    name: String,
    is_constant: bool,
    has_initial_value: bool,
}

struct Compiled {
    module: Owned,
    variables: Vec<Declared>,
}

pub struct GpuModule {
    gpu: Gpu,
    parsed: ast::Module,
    /// It is compiled when the first kernel has passed our own checks, whose messages are better than the driver's.
    compiled: Option<Arc<Compiled>>,
}

/// One kernel of a module.
pub struct Loaded {
    compiled: Arc<Compiled>,
    pub function: Raw,
    /// The kernel's header, for checking launches.
    header: Function,
    parameter_bytes: Vec<u64>,
    /// Whether it has `griddepcontrol.wait`, and so may start before the previous launch has ended.
    pub overlaps: bool,
    /// The limit that has been set on its dynamic shared memory. It only grows, since other threads may be about to
    /// launch it.
    shared_bytes: Mutex<u64>,
}

fn declared(variable: &Variable) -> Option<Declared> {
    let is_constant = variable.space == Space::Const;
    variable.is_symbol().then(|| Declared {
        name: variable.name.clone(),
        is_constant,
        has_initial_value: !variable.initial.is_empty(),
    })
}

/// Unloads a module, once none of its kernels can be queued or running.
unsafe extern "C" fn unload(module: Raw) -> Status {
    let finished = driver::cuCtxSynchronize();
    // SAFETY: the caller gives up the module's only handle.
    let unloaded = unsafe { driver::cuModuleUnload(module) };
    if finished == Status::SUCCESS { unloaded } else { finished }
}

impl GpuModule {
    pub fn new(gpu: &Gpu, source: &Source) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), parsed: parse(source)?, compiled: None })
    }

    /// `cuModuleLoadDataEx` compiles one module at a time in the whole process, but the driver's linkers work side by side. So with
    /// `uses_linker`, one of those makes the machine code, which is then loaded.
    fn compile(&self, uses_linker: bool) -> Result<Compiled> {
        let (context, source) = (&self.gpu.context, loadable(&self.parsed));
        let text =
            CString::new(&*source.text).map_err(|_| Error::Input(format!("{} holds a NUL character", source.name)))?;
        let mut log = vec![0u8; 1 << 14];
        let mut values = [log.as_mut_ptr(), std::ptr::without_provenance_mut(log.len() - 1)];
        let doing = format!("compiling {} for sm_{}", source.name, context.limits.sm);
        let (options, values) = (LOG_OPTIONS.as_ptr(), values.as_mut_ptr());
        // SAFETY: the text ends with a NUL, the two arrays have two entries, and the log is longer than it is said to be. They
        // outlive the linker, which owns the image until that is loaded.
        let compile = || unsafe {
            let load = |image| {
                context.make(&doing, unload, |module| driver::cuModuleLoadDataEx(module, image, 2, options, values))
            };
            if !uses_linker {
                return load(text.as_ptr());
            }
            let create = |linker: &mut _| driver::cuLinkCreate_v2(2, options, values, linker);
            let (linker, mut image) = (context.make(&doing, driver::cuLinkDestroy, create)?, null());
            let (start, bytes) = (text.as_ptr(), text.count_bytes() + 1);
            context.call(&doing, || {
                driver::cuLinkAddData_v2(linker.raw, PTX_INPUT, start, bytes, null(), 0, null(), null_mut())
            })?;
            context.call(&doing, || driver::cuLinkComplete(linker.raw, &mut image, &mut 0))?;
            load(image)
        };
        let module = compile().map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::Resource(format!(
                "{error}\nThe compiler's log, whose lines are those of the linked PTX:\n{}",
                log.trim_end()
            ))
        })?;
        Ok(Compiled { module, variables: self.parsed.variables.iter().filter_map(declared).collect() })
    }
}

impl Module for GpuModule {
    fn compile_concurrently(&mut self) -> Result<()> {
        self.compile(true).map(|compiled| self.compiled = Some(compiled.into()))
    }

    fn kernel(&mut self, entry: &str) -> Result<Kernel> {
        let (context, parsed) = (&self.gpu.context, &self.parsed);
        let (kernel, target) = parsed.entry(entry)?;
        Reach::of(parsed, kernel).check(spelled)?;
        let refusal = |reason| Error::Resource(format!("{} cannot load `{}`: {reason}", context.name, spelled(entry)));
        context.limits.check_target(target).map_err(refusal)?;
        let compiled = self.compiled.clone().map_or_else(|| self.compile(false).map(Arc::new), Ok)?;
        self.compiled = Some(compiled.clone());
        if let Some(fault) = &self.gpu.untested {
            return Err(Error::Resource(format!("the test of the carry flag could not run: {fault}")));
        }
        let (name, mut function) = (CString::new(&*kernel.name).expect("the parser found this name"), 0);
        // SAFETY: the module is loaded, and the name ends with a NUL.
        let find = || unsafe { driver::cuModuleGetFunction(&mut function, compiled.module.raw, name.as_ptr()) };
        context.call(&format!("finding `{}`", spelled(&kernel.name)), find)?;
        let bytes = |parameter: &Operand| {
            if let Operand::Variable(id, _) = parameter { parsed.variables[*id].bytes } else { 0 }
        };
        Ok(Kernel(Handle::new(Loaded {
            compiled,
            function,
            parameter_bytes: kernel.parameters.iter().map(bytes).collect(),
            overlaps: kernel.instructions().any(|instruction| instruction.opcode == "griddepcontrol.wait"),
            header: kernel.header(),
            shared_bytes: Mutex::new(0),
        })))
    }
}

impl Loaded {
    /// The variables of the kernel's module, without any that the driver's compiler has removed.
    pub fn variables(&self) -> Result<Vec<ModuleVariable>> {
        let (Owned { raw: module, context, .. }, mut variables) = (&self.compiled.module, Vec::new());
        for &Declared { ref name, is_constant, has_initial_value } in &self.compiled.variables {
            let (symbol, mut address, mut bytes) = (CString::new(&**name).expect("the parser found this name"), 0, 0);
            // SAFETY: the module is loaded, and the name ends with a NUL.
            let find =
                || Ok(unsafe { driver::cuModuleGetGlobal_v2(&mut address, &mut bytes, *module, symbol.as_ptr()) });
            let status = context.enter(find)?;
            if status != Status::NOT_FOUND {
                status.during(&context.name, &format!("finding `{}`", spelled(name)))?;
                let memory = RawBuffer::on_device(address, bytes, self.compiled.clone());
                variables.push(ModuleVariable { name: name.clone(), memory, is_constant, has_initial_value });
            }
        }
        Ok(variables)
    }

    /// Refuses a launch that the card cannot make, and raises the kernel's limits to what the launch needs.
    pub fn allow_launch(&self, geometry: &Geometry, arguments: &[Vec<u8>]) -> Result<()> {
        let context = &self.compiled.module.context;
        let refusal = |reason| Error::Resource(format!("{} refuses the launch: {reason}", context.name));
        let checked = context.limits.check_launch(&self.header, 0, geometry, &self.parameter_bytes, arguments);
        let cluster_blocks = checked.map_err(refusal)?.ranks;
        let set = |attribute, value, doing| {
            // SAFETY: the kernel's module is loaded.
            context.call(doing, || unsafe { driver::cuFuncSetAttribute(self.function, attribute, value) })
        };
        let mut allowed = locked(&self.shared_bytes);
        if geometry.shared_bytes > *allowed {
            set(driver::MAX_DYNAMIC_SHARED_BYTES, geometry.shared_bytes as i32, "reserving shared memory")?;
            *allowed = geometry.shared_bytes;
        }
        if cluster_blocks > PORTABLE_CLUSTER_BLOCKS {
            set(driver::NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, "allowing a cluster of more than 8 blocks")?;
        }
        if geometry.cooperative {
            // Only the driver knows the kernel's registers and static shared memory.
            let (blocks, each) = (geometry.blocks(), self.resident_blocks(geometry)?);
            let resident = each * u64::from(context.limits.multiprocessors);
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
    fn resident_blocks(&self, geometry: &Geometry) -> Result<u64> {
        let (mut blocks, threads, shared_bytes) = (0, geometry.threads() as i32, geometry.shared_bytes);
        // SAFETY: the kernel's module is loaded.
        let ask = || unsafe {
            driver::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, self.function, threads, shared_bytes)
        };
        self.compiled.module.context.call("asking how many blocks can be resident", ask)?;
        Ok(blocks as u64)
    }
}
