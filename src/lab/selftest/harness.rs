//! The harness: a kernel that runs a few lines of PTX on a table of operands, with one row for each thread.

use crate::device::{Backend, Emulator, Geometry, Kernel, LaunchSpec, Modules, RawBuffer, run_and_read, upload_new};
use crate::emu::tensor_map::TensorMap;
use crate::emu::{Fault, Global, Grid, MarkChecker, Thread};
use crate::error::Result;
use crate::ptx::Source;

const THREADS: usize = 128;

/// A list of numbered registers, such as `in0, in1, in2`.
pub fn register_list(stem: &str, indices: impl Iterator<Item = usize>) -> String {
    Vec::from_iter(indices.map(|index| format!("{stem}{index}"))).join(", ")
}

/// What a harness needs from its device and its launch.
#[derive(Clone, Default)]
pub struct Needs {
    /// The lowest compute capability, as in `sm_80`.
    pub sm: u32,
    /// The blocks in a cluster, if it runs in clusters.
    pub cluster: Option<u32>,
    /// A tensor that lies in the table of operands. The harness fills in its address.
    pub map: Option<TensorMap>,
}

/// A loaded harness kernel, with the number of columns in its tables of operands and of results.
pub struct Harness {
    kernel: Kernel,
    inputs: usize,
    outputs: usize,
    needs: Needs,
}

impl Harness {
    /// Builds and loads a harness around the PTX in `body`.
    ///
    /// The body reads the registers `in0`, `in1`, ... and sets `out0`, `out1`, ..., whose PTX types are the two lists
    /// in `types`. It may also read `thread` (its index in the block), `block`, `row` (its index in the grid), `from`
    /// (the address of its operands) and `map` (the address of the tensor map).
    pub fn new(
        device: &dyn Backend,
        modules: &Modules,
        needs: Needs,
        types: [Vec<&str>; 2],
        body: &str,
    ) -> Result<Self> {
        let [inputs, outputs] = types;
        // Every operand has 64 bits in the tables. Loads and stores convert, and a predicate goes through a register.
        let (mut prologue, mut stores) = (String::new(), String::new());
        for (index, &ty) in inputs.iter().enumerate() {
            let address = format!("[from + {}]", 8 * index);
            prologue += &match ty {
                "pred" => {
                    format!(".reg .pred in{index}; ld.global.u64 wide, {address}; setp.ne.u64 in{index}, wide, 0;\n")
                }
                _ => format!(".reg .{ty} in{index}; ld.global.{ty} in{index}, {address};\n"),
            };
        }
        for (index, &ty) in outputs.iter().enumerate() {
            let widen = match ty {
                "pred" => format!("selp.u64 wide, 1, 0, out{index}"),
                _ => format!("cvt.u64.{} wide, out{index}", ty.replace('b', "u")),
            };
            prologue += &format!(".reg .{ty} out{index};\n");
            stores += &format!("{widen}; st.global.u64 [to + {}], wide;\n", 8 * index);
        }
        let (row_in, row_out, sm) = (8 * inputs.len(), 8 * outputs.len(), needs.sm);
        let text = format!(
            ".version 8.4\n.target sm_{sm}\n.address_size 64\n\
             .visible .entry harness(.param .u64 operands, .param .u64 results, .param .u64 tensor, .param .u32 count) {{\n\
             .reg .u32 block, thread, row, rows; .reg .u64 from, to, map, wide; .reg .pred idle; ld.param.u64 map, [tensor];\n\
             mov.u32 block, %ctaid.x; mov.u32 thread, %tid.x; mad.lo.u32 row, block, {THREADS}, thread;\n\
             ld.param.u32 rows, [count]; setp.ge.u32 idle, row, rows; @idle ret;\n\
             ld.param.u64 from, [operands]; mad.wide.u32 from, row, {row_in}, from;\n\
             ld.param.u64 to, [results]; mad.wide.u32 to, row, {row_out}, to;\n\
             {prologue}{body}\n{stores}ret;\n}}\n"
        );
        let kernel = device.load(&modules.link(&Source::new("selftest", text))?, "harness")?;
        Ok(Self { kernel, inputs: inputs.len(), outputs: outputs.len(), needs })
    }

    /// The row that a thread works on.
    pub fn row(thread: Thread) -> usize {
        thread.block[0] as usize * THREADS + thread.index
    }

    /// Uploads a table of operands. Returns the kernel launch, and its buffers: the operands, the results and the
    /// tensor map.
    fn prepare(&self, device: &dyn Backend, table: &[u64]) -> Result<(LaunchSpec, [RawBuffer; 3])> {
        let rows = table.len() / self.inputs;
        let operands = upload_new(device, bytemuck::cast_slice(table))?;
        let results = upload_new(device, &vec![0xA5; 8 * rows * self.outputs])?;
        let map = self
            .needs
            .map
            .clone()
            .map(|map| device.encode_tensor_map(&TensorMap { address: operands.address(), ..map }));
        let map = upload_new(device, &map.transpose()?.unwrap_or([0; _]))?;
        let cluster = self.needs.cluster.map(|blocks| [blocks, 1, 1]);
        let geometry = Geometry { cluster, ..Geometry::linear(rows.div_ceil(THREADS) as u32, THREADS as u32, 0) };
        Ok((LaunchSpec::new("harness", geometry).buffers([0, 1, 2]).value(rows as u32), [operands, results, map]))
    }

    /// Runs the harness on a table of operands, and returns the table of results.
    pub fn run(&self, device: &dyn Backend, table: &[u64]) -> Result<Vec<u64>> {
        let (launch, buffers) = self.prepare(device, table)?;
        run_and_read(device, &launch.bind(&self.kernel, &buffers.each_ref()), &buffers[1])
    }

    /// The launch for a table of operands, not yet started, and the addresses of the operands and of the results.
    pub fn grid(&self, emulator: &Emulator, table: &[u64]) -> Result<(Grid, Global, [u64; 2])> {
        let (launch, buffers) = self.prepare(emulator, table)?;
        let (grid, global) = emulator.grid_of(&launch.bind(&self.kernel, &buffers.each_ref()))?;
        Ok((grid, global, [buffers[0].address(), buffers[1].address()]))
    }

    /// Runs the harness on a table of operands while checking its marks, and returns the first fault.
    pub fn check_marks(&self, emulator: &Emulator, table: &[u64]) -> Result<Option<Box<Fault>>> {
        let (grid, global, _) = self.grid(emulator, table)?;
        Ok(grid.run_observed(&global, &mut MarkChecker).err())
    }
}
