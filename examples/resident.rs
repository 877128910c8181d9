//! Keeps a prover's data on the card: your own kernel fills a trace, and the library extends, hashes and opens it.
//!
//! `cargo run --example resident` uses the first GPU, or else the emulator.
#![allow(unsafe_code, reason = "launching one's own kernel is unsafe")]

use goldilocks_ptx::{Argument, Commit, Device, Error};

/// Thread i fills row i of a row-major trace with i, i^2, i^3 and so on. `mul` and `normalize` are primitives.
const FILL: &str = "
.version 8.4
.target sm_80
.address_size 64

.visible .entry fill(.param .u64 trace, .param .u32 columns)
{
    .reg .u32 block, threads, row, left;
    .reg .u64 at, bytes, i, power;
    .reg .s32 limb<4>;
    .reg .pred more;

    mov.u32 block, %ctaid.x;
    mov.u32 threads, %ntid.x;
    mov.u32 row, %tid.x;
    mad.lo.u32 row, block, threads, row;
    cvt.u64.u32 i, row;
    ld.param.u32 left, [columns];
    mul.wide.u32 bytes, left, 8;
    ld.param.u64 at, [trace];
    mad.lo.u64 at, i, bytes, at;
    mov.u64 power, i;
next_column:
    st.global.u64 [at], power;
    call (limb0, limb1, limb2, limb3), mul, (power, i);
    call (power), normalize, (limb0, limb1, limb2, limb3);
    add.u64 at, at, 8;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra next_column;
    ret;
}";

const COLUMNS: usize = 12;
const THREADS: u32 = 32;

fn commit_and_open(device: &Device, log_rows: u32) -> Result<(), Error> {
    let (queue, mut trace) = (device.queue()?, device.allocate(COLUMNS << log_rows)?);
    let fill = device.kernel(FILL, "fill")?.grid([(1 << log_rows) / THREADS, 1, 1], [THREADS, 1, 1]);
    let columns = (COLUMNS as u32).to_le_bytes();
    // SAFETY: there is a thread for each row of the trace, and it writes only that row.
    unsafe { queue.launch(&fill, &[Argument::Write((&mut trace).into()), Argument::Value(&columns)])? };

    let commit = Commit::new(log_rows, COLUMNS, 8).keep_lde();
    let commitment = commit.enqueue(&queue, &trace)?.wait()?;
    let opening = commitment.open(&[5, 200])?;
    assert!(commit.verify(&commitment.root(), &opening));

    let digests = opening.paths.leaves.len() + opening.paths.nodes.concat().len();
    let opening_bytes = (8 * opening.rows.concat().len() + 32 * digests) as u64;
    let usage = device.usage();
    println!("{} committed to 2^{log_rows} rows of {COLUMNS}: {:016X?}", usage.device, commitment.root());
    println!("downloaded {} bytes: 32 for the root, and {opening_bytes} for the opening", usage.downloaded_bytes);
    assert_eq!(usage.downloaded_bytes, 32 + opening_bytes);

    // The CPU gets the same root from the same trace.
    let p = 0xFFFF_FFFF_0000_0001;
    let powers = |i: u128| std::iter::successors(Some(i), move |power| Some(power * i % p)).take(COLUMNS);
    let on_host = Vec::from_iter((0..1 << log_rows).flat_map(powers).map(|power| power as u64));
    assert_eq!(commit.run(&[Device::cpu()], &on_host)?.root(), commitment.root());
    Ok(())
}

fn main() -> Result<(), Error> {
    match Device::cuda(0) {
        Ok(gpu) => commit_and_open(&gpu, 16),
        Err(reason) => {
            eprintln!("using the emulator: {reason}");
            commit_and_open(&Device::emulator(), 5)
        }
    }
}

#[test]
fn only_the_root_and_the_opening_are_downloaded() -> Result<(), Error> {
    commit_and_open(&Device::emulator(), 5)
}
