//! Tests of the emulator on small kernels with known results. `lab::selftest` also compares each instruction form with
//! real hardware.

mod calls;
mod copies;
mod faults;
mod joining;
mod legal;
mod linking;
mod liveness;
mod machine;
mod print;
mod syntax;
mod together;
mod tools;

use super::*;
use crate::ptx::{Source, ast::Space, parse};
use std::sync::Arc;

const BUFFER_WORDS: usize = 1024;

/// Wraps `body` in a kernel `k`, so that the body starts on line 2. The body can use `tid` (the thread's index), `base`
/// (the buffer's address) and `mine` (the address of the buffer's word number `tid`). The register `r` is stored to
/// `mine` at the end.
pub fn source(declarations: &str, body: &str) -> Source {
    let text = format!(
        ".version 8.4 .target sm_90 .address_size 64 {declarations} .entry k(.param .u64 buffer, .param .u32 seven) {{ \
         .reg .u32 tid, r, a, b, c; .reg .u64 base, mine, x, y; .reg .pred p, q; mov.u32 tid, %tid.x; mov.u32 r, 0; \
         ld.param.u64 base, [buffer]; mad.wide.u32 mine, tid, 4, base;\n{body}\nst.global.u32 [mine], r; }}"
    );
    Source::new("k.ptx", text)
}

/// Prepares a launch of the kernel `k`, and its global memory: the module's variables, and one buffer, whose word `i`
/// holds `1000 + i`.
pub fn launch(source: &Source, geometry: Geometry, options: Options) -> Result<(Grid, Global), String> {
    let program =
        parse(source).and_then(|module| Program::decode(&module, "k", options)).map_err(|error| error.to_string())?;
    let buffer = Allocation::new(1, 4 * BUFFER_WORDS as u64);
    buffer.write(0, &Vec::from_iter(1000..1000 + BUFFER_WORDS as u32));
    let arguments = [buffer.address().to_le_bytes().to_vec(), 7u32.to_le_bytes().to_vec()];
    let variables = Arc::new(Allocation::new(2, program.layout.bytes[Space::Global as usize]));
    let instance = Instance::new(&program.layout, variables);
    let mut grid = Grid::new(Arc::new(program), &CARDS[0].limits, geometry, &arguments, &instance)?;
    grid.step_limit = 1_000_000;
    Ok((grid, Global::new(vec![Arc::new(buffer), instance.globals])))
}

/// Assembles `source` with the ptxas on the `PATH`. The error is what ptxas printed.
fn ptxas(source: &Source) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.ptx"), &*source.text).unwrap();
    let mut command = std::process::Command::new("ptxas");
    let output =
        command.args(["-O0", "-arch=sm_90", "k.ptx"]).current_dir(&folder).output().expect("ptxas is on the PATH");
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

fn contents(global: &Global) -> Vec<u32> {
    let mut words = vec![0; BUFFER_WORDS];
    global.read(Allocation::new(1, 0).address(), &mut words);
    words
}

/// Runs a kernel with and without optimisation, checks that the results agree, and returns the buffer or the error.
fn run_with(declarations: &str, body: &str, geometry: Geometry) -> Result<Vec<u32>, String> {
    let [fast, literal] = [Options::FAST, Options::LITERAL].map(|options| {
        let (grid, global) = launch(&source(declarations, body), geometry, options)?;
        grid.run(&global).map(|()| contents(&global)).map_err(|fault| format!("{:?}: {fault}", fault.kind))
    });
    assert_eq!(fast.as_ref().ok(), literal.as_ref().ok(), "{body}");
    fast
}

/// Runs `body` in one block, with 1024 bytes of dynamic shared memory named `s`.
fn run(threads: u32, body: &str) -> Result<Vec<u32>, String> {
    run_with(".extern .shared .align 16 .b8 s[];", body, Geometry::linear(1, threads, 1024))
}

/// Runs `body` in one block, and checks that each thread's `r` equals `result(tid)`.
#[track_caller]
fn expect(threads: u32, body: &str, result: impl Fn(u32) -> u32) {
    assert_eq!(run(threads, body).unwrap()[..threads as usize], Vec::from_iter((0..threads).map(result)));
}
