//! Microbenchmarks that measure a card's [`Rates`] and the report's limits. Every result is checked.
//!
//! Arithmetic is timed with generated PTX loops that repeat one *step* of a few instructions. Bandwidth is timed with
//! a kernel that adds 1 to every word of a buffer in place.

use super::{Times, require_right, timing};
use crate::device::{Backend, Emulator, Geometry, LaunchSpec};
use crate::emu::CARDS;
use crate::error::Result;
use crate::lab::catalog::{HostBuffer, Job, Role, Runner};
use crate::lab::profile::Rates;
use crate::ptx::Source;

/// A loop has this many registers in each of the sets a, b and c, so that its steps do not wait for each other.
const CHAINS: usize = 8;
/// Three warps for each of a multiprocessor's four schedulers, as in the real kernels.
const THREADS: u32 = 384;
/// Roughly the number of instructions that a warp executes in one run.
const LENGTH: usize = 1 << 18;
/// The threads in a block of the bandwidth kernel.
const PASS_THREADS: u32 = 256;

/// Returns the PTX of the step with the given number.
type Step = fn(usize) -> String;

fn job(kernel: String, buffer: HostBuffer, launch: LaunchSpec) -> Job {
    let name = "a loop that measures a rate".into();
    let module = Source::new("rates", format!(".version 8.4\n.target sm_80\n.address_size 64\n{kernel}"));
    Job::new(name, module, vec![buffer], vec![launch])
}

/// Times runs of `launches` launches in a row. Returns the time per launch, the total of launches, and the output.
fn time(device: &dyn Backend, job: &Job, launches: u32) -> Result<(Times, u64, Vec<u64>)> {
    let (runner, stream) = (Runner::new(job, device)?, device.stream()?);
    let launch = runner.launches().remove(0);
    let work = stream.prepare(&launch, launches)?;
    let mut total_launches = 0;
    let times = timing::measure(device.is_emulated(), || {
        total_launches += u64::from(launches);
        Ok(stream.time(&work)? / f64::from(launches))
    })?;
    Ok((times, total_launches, runner.first_output()?))
}

fn check(is_right: bool, device: &dyn Backend) -> Result<()> {
    require_right(is_right, format!("a loop that measures the rates of {}", device.name()))
}

// `logic` and `multiply` read only two registers. With three, bank conflicts in the register file would set the pace.
fn logic(step: usize) -> String {
    let [this, other] = [0, 3].map(|ahead| (step + ahead) % CHAINS);
    format!("lop3.b32 a{this}, a{this}, a{other}, {}, 0x1E;\n", [0x1020_4081, 0x0204_0810, 0x4081_0204][step % 3])
}

fn multiply(step: usize) -> String {
    let [this, other] = [0, 3].map(|ahead| (step + ahead) % CHAINS);
    format!("mad.lo.u32 b{this}, b{this}, {}, b{other};\n", [0x1234_5677, 0x2468_ACE1, 0x1357_9BDF][step % 3])
}

fn mixed(step: usize) -> String {
    logic(step) + &multiply(step)
}

fn product(step: usize, factor: &str) -> String {
    let [this, other] = [0, 3].map(|ahead| (step + ahead) % CHAINS);
    format!("mad.lo.cc.u32 b{this}, c{other}, {factor}, b{this}; madc.hi.u32 c{this}, c{other}, {factor}, c{this};\n")
}

/// A wide multiply-add, and two logic instructions.
fn wide(step: usize) -> String {
    product(step, "odd") + &logic(2 * step) + &logic(2 * step + 1)
}

/// Two instructions, each of which needs the result of the one before it.
fn dependent(_: usize) -> String {
    "lop3.b32 a0, a0, a1, a2, 0x96; mad.lo.u32 a0, a0, odd, a3;\n".to_owned()
}

/// A 16-byte load from shared memory, which takes four wavefronts, and two instructions that use its result.
fn shared(step: usize) -> String {
    format!(
        "ld.volatile.shared.v4.u32 {{c0, c1, c2, c3}}, [cell]; lop3.b32 a{0}, a{0}, c0, c3, 0x96; lop3.b32 b{0}, \
         b{0}, c1, c2, 0x96;\n",
        step % CHAINS
    )
}

/// Times a loop whose body has `steps` steps. Returns the number of steps that each thread executes, and the times.
fn time_loop(device: &dyn Backend, step: Step, steps: usize, threads: u32, length: usize) -> Result<(f64, Times)> {
    let turns = length.div_ceil(2 * steps);
    let (mut start, mut sum) = (String::new(), String::new());
    let registers = ["a", "b", "c"].into_iter().flat_map(|set| (0..CHAINS).map(move |index| format!("{set}{index}")));
    for (name, n) in registers.zip(1u32..) {
        start += &format!("mad.lo.u32 {name}, odd, {}, {n};\n", n.wrapping_mul(0x9E37_79B9));
        sum += &format!("add.u32 odd, odd, {name};\n");
    }
    let body: String = (0..steps).map(step).collect();
    let text = format!(
        ".visible .entry k(.param .u64 out, .param .u32 count) {{\n\
         .reg .u32 a<{CHAINS}>, b<{CHAINS}>, c<{CHAINS}>, thread, odd, cell, turns; .reg .u64 to; .reg .pred more;\n\
         .shared .align 16 .b8 cells[{}];\n\
         mov.u32 thread, %tid.x; mad.lo.u32 odd, thread, 2, 3; ld.param.u32 turns, [count];\n{start}\
         mov.u32 cell, cells; mad.lo.u32 cell, thread, 16, cell; st.shared.v4.u32 [cell], {{c0, c1, c2, c3}};\n\
         AGAIN: .pragma \"nounroll\";\n{body}sub.u32 turns, turns, 1; setp.ne.u32 more, turns, 0; \
         @more bra AGAIN;\n{sum}\
         ld.param.u64 to, [out]; mad.wide.u32 to, thread, 4, to; st.volatile.global.u32 [to], odd;\n}}\n",
        16 * THREADS
    );
    let launch = LaunchSpec::new("k", Geometry::linear(device.limits().multiprocessors, threads, 0));
    let mut job = job(text, HostBuffer::output(THREADS as usize / 2), launch.buffers([0]).value(turns as u32));
    let (times, _, output) = time(device, &job, 1)?;

    // The emulator recomputes the first warp's output.
    job.launches[0].geometry = Geometry::linear(1, 32, 0);
    let emulator = Emulator::new(&CARDS[0], u64::MAX);
    let runner = Runner::new(&job, &emulator)?;
    runner.run()?;
    check(runner.first_output()?[..16] == output[..16], device)?;
    Ok(((turns * steps) as f64, times))
}

/// Times a launch in which each thread adds 1 to the eight words in 64 bytes of a buffer.
fn time_pass(device: &dyn Backend, blocks: u32, threads: u32, launches: u32) -> Result<Times> {
    let (mut loads, mut stores) = (String::new(), String::new());
    for n in 0..4 {
        let (pair, place) = (format!("{{x{n}, y{n}}}"), format!("[at + {}]", 16 * threads * n));
        loads += &format!("ld.global.cg.v2.u64 {pair}, {place};\n");
        stores += &format!("add.u64 x{n}, x{n}, 1; add.u64 y{n}, y{n}, 1; st.global.v2.u64 {place}, {pair};\n");
    }
    let text = format!(
        ".visible .entry k(.param .u64 data) {{\n.reg .u32 index; .reg .u64 at, x<4>, y<4>; ld.param.u64 at, [data];\n\
         mov.u32 index, %ctaid.x; mad.wide.u32 at, index, {}, at; mov.u32 index, %tid.x; mad.wide.u32 at, index, 16, \
         at;\n{loads}{stores}}}\n",
        64 * threads
    );
    let data = HostBuffer { role: Role::InOut, bytes: vec![0; 64 * blocks as usize * threads as usize] };
    let launch = LaunchSpec::new("k", Geometry::linear(blocks, threads, 0)).buffers([0]);
    let (times, total_launches, output) = time(device, &job(text, data, launch), launches)?;
    check(output.iter().all(|&word| word == total_launches), device).map(|()| times)
}

/// The blocks of the bandwidth kernel that cover `l2_multiple` times the size of L2, and the bytes that they cover.
fn pass_size(device: &dyn Backend, l2_multiple: f64) -> (u32, f64) {
    let block_bytes = f64::from(64 * PASS_THREADS);
    let blocks = (l2_multiple * device.limits().l2_bytes as f64 / block_bytes).ceil();
    (blocks as u32, blocks * block_bytes)
}

/// Measures a card's peak throughput of 32-bit instructions, wide multiply-adds, L2 bytes and DRAM bytes, in that
/// order. Each result has the amount that one launch does, and the times of a launch.
pub fn ceilings(device: &dyn Backend) -> Result<[(f64, Times); 4]> {
    let arithmetic = |step: Step, per_step: u32| {
        let total_per_step = f64::from(per_step * THREADS * device.limits().multiprocessors);
        time_loop(device, step, 512, THREADS, 4 * LENGTH).map(|(steps, times)| (steps * total_per_step, times))
    };
    let memory = |l2_multiple, launches| {
        let (blocks, bytes) = pass_size(device, l2_multiple);
        time_pass(device, blocks, PASS_THREADS, launches).map(|times| (2.0 * bytes, times))
    };
    // The factor is a constant. If it were a register, the register file would set the pace.
    let products = |step| product(step, "0x12345677");
    Ok([arithmetic(mixed, 2)?, arithmetic(products, 1)?, memory(0.5, 100)?, memory(16.0, 4)?])
}

/// Measures the rates that the profiler predicts from. `effort` scales the work: use 1, or less in a test.
pub fn measure(device: &dyn Backend, effort: f64) -> Result<Rates> {
    let limits = device.limits();
    // The seconds that a scheduler spends on one warp's step. Two instructions are 32 bytes of machine code.
    let step_seconds = |step: Step, loop_kilobytes: usize, threads: u32| {
        time_loop(device, step, (loop_kilobytes << 10) / 32, threads, (LENGTH as f64 * effort) as usize)
            .map(|(steps, times)| times.median / steps / f64::from(threads / 128))
    };
    let slot = step_seconds(mixed, 16, THREADS)? / 2.0;
    let slots = |step, loop_kilobytes| step_seconds(step, loop_kilobytes, THREADS).map(|seconds| seconds / slot);
    let fetch = [28, 32, 36, 44, 56, 72, 96, 128].map(|size| Ok(((size << 10) as f64, slots(mixed, size)? / 2.0)));

    let launches = |bytes: f64| (effort * 2e9 / bytes).clamp(2.0, 2.0 + 200.0 * effort) as u32;
    let launch_seconds = time_pass(device, limits.multiprocessors, 32, launches(1.0))?.median;
    let bandwidth = [0.25, 0.5, 0.625, 0.75, 0.875, 1.0, 1.25, 2.0, 4.0, 16.0].map(|l2_multiple| {
        let (blocks, bytes) = pass_size(device, effort * l2_multiple);
        let seconds = time_pass(device, blocks, PASS_THREADS, launches(bytes))?.median;
        Ok((bytes, 2.0 * bytes / (seconds - launch_seconds).max(seconds / 2.0)))
    });
    Ok(Rates {
        device: device.name().to_owned(),
        measured: true,
        sm: limits.sm,
        multiprocessors: limits.multiprocessors,
        l2_bytes: limits.l2_bytes,
        slots_per_second: 1.0 / slot,
        logic: slots(logic, 16)?,
        multiply: slots(multiply, 16)?,
        wide: slots(wide, 16)? - 2.0,
        dependent: step_seconds(dependent, 16, 128)? / 2.0 / slot,
        wavefront: slots(shared, 8)? / 16.0,
        fetch: fetch.into_iter().collect::<Result<_>>()?,
        launch_seconds,
        bandwidth: bandwidth.into_iter().collect::<Result<_>>()?,
    })
}
