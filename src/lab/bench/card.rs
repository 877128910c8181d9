//! Measures a card's [`Rates`] with loops that do one thing each. Every loop's result is checked.

use crate::device::{Backend, Emulator, Geometry, LaunchSpec};
use crate::emu::CARDS;
use crate::error::{Error, Result};
use crate::lab::bench::Times;
use crate::lab::catalog::{HostBuffer, Job, Role, Runner};
use crate::lab::profile::Rates;
use crate::ptx::Source;

/// The runs of each measurement, of which the median counts. One more comes first, to warm up.
const RUNS: usize = 5;
/// The independent chains of each kind in a loop.
const CHAINS: usize = 8;
/// Three warps for each scheduler, as the kernels have.
const THREADS: u32 = 384;
/// About how many instructions a warp executes in one run.
const LENGTH: usize = 1 << 18;

const HEADER: &str = ".version 8.4\n.target sm_80\n.address_size 64\n";

fn job(text: String, buffer: HostBuffer, launch: LaunchSpec) -> Job {
    let name = "a loop that measures a rate".into();
    let module = Source::new("rates", format!("{HEADER}{text}"));
    Job { name, module, buffers: vec![buffer], launches: vec![launch], shared_items: None }
}

/// The seconds of one of `launches` launches in a row, and the output after all of them and all their runs.
fn time(device: &dyn Backend, job: &Job, launches: u32) -> Result<(Times, Vec<u8>)> {
    let (runner, stream) = (Runner::new(&job, device)?, device.stream()?);
    let launch = runner.launches().remove(0);
    let work = stream.prepare(&launch, launches)?;
    let seconds = (0..=RUNS).map(|_| Ok(stream.time(&work)? / f64::from(launches))).collect::<Result<Vec<_>>>()?;
    Ok((Times::of(&seconds[1..]), runner.outputs().next().transpose()?.unwrap_or_default()))
}

fn wrong(device: &dyn Backend) -> Error {
    Error::Check(format!("WRONG RESULT from a loop that measures the rates of {}", device.name()))
}

// These two read two registers each. With three, the banks of the register file would set the pace.
fn logic(step: usize) -> String {
    let [own, other] = [0, 3].map(|ahead| (step + ahead) % CHAINS);
    format!("lop3.b32 a{own}, a{own}, a{other}, {}, 0x1E;\n", [0x1020_4081, 0x0204_0810, 0x4081_0204][step % 3])
}

fn multiply(step: usize) -> String {
    let [own, other] = [0, 3].map(|ahead| (step + ahead) % CHAINS);
    format!("mad.lo.u32 b{own}, b{own}, {}, b{other};\n", [0x1234_5677, 0x2468_ACE1, 0x1357_9BDF][step % 3])
}

fn mixed(step: usize) -> String {
    logic(step) + &multiply(step)
}

fn product(step: usize, factor: &str) -> String {
    let [own, other] = [0, 3].map(|ahead| (step + ahead) % CHAINS);
    format!("mad.lo.cc.u32 b{own}, c{other}, {factor}, b{own}; madc.hi.u32 c{own}, c{other}, {factor}, c{own};\n")
}

/// A wide multiply-add, and two logic instructions.
fn wide(step: usize) -> String {
    product(step, "odd") + &logic(2 * step) + &logic(2 * step + 1)
}

/// Two instructions, each of which needs the one before.
fn dependent(_: usize) -> String {
    "lop3.b32 a0, a0, a1, a2, 0x96; mad.lo.u32 a0, a0, odd, a3;\n".to_owned()
}

/// Four passes through shared memory.
fn shared(step: usize) -> String {
    format!(
        "ld.volatile.shared.v4.u32 {{c0, c1, c2, c3}}, [cell]; lop3.b32 a{0}, a{0}, c0, c3, 0x96; lop3.b32 b{0}, \
         b{0}, c1, c2, 0x96;\n",
        step % CHAINS
    )
}

/// The seconds that one scheduler takes over one warp's `step`, in a loop of so many of them.
fn time_step(
    device: &dyn Backend,
    step: fn(usize) -> String,
    steps: usize,
    threads: u32,
    length: usize,
) -> Result<f64> {
    time_loop(device, step, steps, threads, length).map(|(done, times)| times.median / done / f64::from(threads / 128))
}

/// How many times each thread takes the step, and the seconds of a launch.
fn time_loop(
    device: &dyn Backend,
    step: fn(usize) -> String,
    steps: usize,
    threads: u32,
    length: usize,
) -> Result<(f64, Times)> {
    let turns = length.div_ceil(2 * steps);
    let registers =
        || ["a", "b", "c"].into_iter().flat_map(|name| (0..CHAINS).map(move |index| format!("{name}{index}")));
    let start: String = registers()
        .zip(1u32..)
        .map(|(name, n)| format!("mad.lo.u32 {name}, odd, {}, {n};\n", n.wrapping_mul(0x9E37_79B9)))
        .collect();
    let (body, sum): (String, String) =
        ((0..steps).map(step).collect(), registers().map(|name| format!("add.u32 odd, odd, {name};\n")).collect());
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
    let (times, output) = time(device, &job, 1)?;

    // The emulator checks the first warp.
    job.launches[0].geometry = Geometry::linear(1, 32, 0);
    let emulator = Emulator::new(&CARDS[0], u64::MAX);
    let runner = Runner::new(&job, &emulator)?;
    runner.run()?;
    if runner.outputs().next().transpose()?.is_none_or(|expected| expected[..128] != output[..128]) {
        return Err(wrong(device));
    }
    Ok(((turns * steps) as f64, times))
}

/// The seconds of a launch that adds 1 to each word of so many bytes, 64 of them in each thread.
fn time_pass(device: &dyn Backend, blocks: u32, threads: u32, launches: u32) -> Result<Times> {
    let each = |line: &dyn Fn(u32) -> String| (0..4).map(line).collect::<String>();
    let place = |piece: u32| format!("[at + {}]", 16 * threads * piece);
    let text = format!(
        ".visible .entry k(.param .u64 data) {{\n.reg .u32 index; .reg .u64 at, x<4>, y<4>; ld.param.u64 at, [data];\n\
         mov.u32 index, %ctaid.x; mad.wide.u32 at, index, {}, at; mov.u32 index, %tid.x; mad.wide.u32 at, index, 16, \
         at;\n{}{}}}\n",
        64 * threads,
        each(&|n| format!("ld.global.cg.v2.u64 {{x{n}, y{n}}}, {};\n", place(n))),
        each(&|n| format!(
            "add.u64 x{n}, x{n}, 1; add.u64 y{n}, y{n}, 1; st.global.v2.u64 {}, {{x{n}, y{n}}};\n",
            place(n)
        )),
    );
    let data = HostBuffer { role: Role::InOut, bytes: vec![0; 64 * blocks as usize * threads as usize] };
    let (seconds, output) = time(
        device,
        &job(text, data, LaunchSpec::new("k", Geometry::linear(blocks, threads, 0)).buffers([0])),
        launches,
    )?;
    let expected = (u64::from(launches) * (RUNS as u64 + 1)).to_le_bytes();
    if output.as_chunks().0.iter().all(|word| *word == expected) { Ok(seconds) } else { Err(wrong(device)) }
}

/// The most that a card does of 32-bit instructions, of wide multiply-adds, and of bytes in L2 and in its memory: the amount
/// in a run, and its times. `effort` is as for [`measure`].
pub fn ceilings(device: &dyn Backend, effort: f64) -> Result<[(f64, Times); 4]> {
    let (limits, length) = (device.limits(), (4.0 * LENGTH as f64 * effort) as usize);
    let arithmetic = |step: fn(usize) -> String, each: u32| {
        let (done, times) = time_loop(device, step, 512, THREADS, length)?;
        Ok::<_, Error>((done * f64::from(each * THREADS * limits.multiprocessors), times))
    };
    let memory = |of_l2: f64, launches| {
        let blocks = (effort * of_l2 * limits.l2_bytes as f64 / (64.0 * 256.0)).ceil();
        time_pass(device, blocks as u32, 256, launches).map(|times| (2.0 * blocks * 64.0 * 256.0, times))
    };
    // The first loop brings the clocks up. With a register for the factor, the register file would set the products' pace.
    Ok([
        arithmetic(mixed, 2).and_then(|_| arithmetic(mixed, 2))?,
        arithmetic(|step| product(step, "0x12345677"), 1)?,
        memory(0.5, 100)?,
        memory(16.0, 4)?,
    ])
}

/// Measures `device`. `effort` scales the work: 1 for figures that mean something.
pub fn measure(device: &dyn Backend, effort: f64) -> Result<Rates> {
    let (limits, length) = (device.limits(), (LENGTH as f64 * effort) as usize);
    let steps = |kilobytes: usize| (kilobytes << 10) / 32;
    let of = |step, kilobytes| time_step(device, step, steps(kilobytes), THREADS, length);
    // The first loop brings the clocks up.
    let slot = of(mixed, 16).and_then(|_| of(mixed, 16))? / 2.0;
    let fetch = [28, 32, 36, 44, 56, 72, 96, 128].map(|size| Ok(((size << 10) as f64, of(mixed, size)? / 2.0 / slot)));

    let launches = |bytes: f64| (effort * 2e9 / bytes).clamp(2.0, 2.0 + 200.0 * effort) as u32;
    let launch_seconds = time_pass(device, limits.multiprocessors, 32, launches(1.0))?.median;
    let bandwidth = [0.25, 0.5, 0.625, 0.75, 0.875, 1.0, 1.25, 2.0, 4.0, 16.0].map(|of_l2| {
        let blocks = (effort * of_l2 * limits.l2_bytes as f64 / (64.0 * 256.0)).ceil();
        let bytes = blocks * 64.0 * 256.0;
        let seconds = time_pass(device, blocks as u32, 256, launches(bytes))?.median;
        Ok((bytes, 2.0 * bytes / (seconds - launch_seconds).max(seconds / 2.0)))
    });
    Ok(Rates {
        device: device.name().to_owned(),
        measured: true,
        sm: limits.sm,
        multiprocessors: limits.multiprocessors,
        l2_bytes: limits.l2_bytes,
        slots_per_second: 1.0 / slot,
        logic: of(logic, 16)? / slot,
        multiply: of(multiply, 16)? / slot,
        wide: of(wide, 16)? / slot - 2.0,
        dependent: time_step(device, dependent, steps(16), 128, length)? / 2.0 / slot,
        wavefront: of(shared, 8)? / slot / 16.0,
        fetch: fetch.into_iter().collect::<Result<_>>()?,
        launch_seconds,
        bandwidth: bandwidth.into_iter().collect::<Result<_>>()?,
    })
}
