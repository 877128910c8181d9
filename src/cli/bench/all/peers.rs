//! Other projects' rates, in the units of the figures of the same names.

pub enum Source {
    /// `benches/peer` timed it on an H100, and this project at this rate in the same run.
    SideBySide(f64),
    /// From a separate run on the same model of card.
    Quoted,
    /// By its authors, on a V100.
    Published,
}

const SPPARK: &str = "sppark 0.1.16";
const BOOJUM: &str = "boojum-cuda 0.156.2";
const ORIGINAL: &str = "GoldilocksNTT 43d3b27, with its grid retuned";
const LAMBDA: &str = "lambda_vm's kernel, transcribed";
const FF_P: &str = "ff-p-bench";

/// The figure's name, the peer, its rate, and where that comes from.
pub const PEERS: &[(&str, &str, f64, Source)] = &[
    ("tester 3072 100", ORIGINAL, 92.8e6, Source::Quoted),
    ("tester 262144 10", ORIGINAL, 114e6, Source::Quoted),
    ("2^20 x 256, forward", SPPARK, 34.0e9, Source::SideBySide(74.0e9)),
    ("2^20 x 256, forward", BOOJUM, 41.1e9, Source::Quoted),
    ("2^16 x 4096, forward", SPPARK, 43.2e9, Source::SideBySide(83.3e9)),
    ("2^16 x 4096, forward", BOOJUM, 53.4e9, Source::Quoted),
    ("2^24 x 16, forward", SPPARK, 28.9e9, Source::SideBySide(52.6e9)),
    ("2^24 x 16, forward", BOOJUM, 34.8e9, Source::Quoted),
    ("2^20 x 1, forward", SPPARK, 22.8e9, Source::SideBySide(38.9e9)),
    ("2^20 x 1, forward", BOOJUM, 29.6e9, Source::Quoted),
    ("2^20 x 64, blowup 8, column-major", SPPARK, 24.7e9, Source::SideBySide(62.2e9)),
    ("2^20 x 64, blowup 8, column-major", "pil2, in proofman-starks-src 1.4.0-alpha", 24.1e9, Source::Quoted),
    ("rp64, 4096 x 4096 rows of 8", LAMBDA, 143e6, Source::Quoted),
    ("rp64-legacy, 4096 x 4096 rows of 8", "HeCBench's port of ff-gpu", 57e6, Source::Quoted),
    ("rpo, 4096 x 4096 rows of 8", LAMBDA, 143e6, Source::Quoted),
    ("rpx, 4096 x 4096 rows of 8", LAMBDA, 267e6, Source::Quoted),
    ("rp64 tree of 2^22 leaves, tuned", LAMBDA, 125e6, Source::Quoted),
    ("goldilocks add, montgomery", FF_P, 3.6e11, Source::Published),
    ("goldilocks sub, montgomery", FF_P, 5.2e11, Source::Published),
    ("goldilocks mul, montgomery", FF_P, 1.4e11, Source::Published),
    ("goldilocks div, montgomery", FF_P, 1.8e9, Source::Published),
    ("goldilocks inv, montgomery", FF_P, 1.8e9, Source::Published),
    ("goldilocks exp, montgomery", FF_P, 2.0e9, Source::Published),
    ("bn254 add, montgomery", FF_P, 1.2e11, Source::Published),
    ("bn254 sub, montgomery", FF_P, 1.1e11, Source::Published),
    ("bn254 mul, montgomery", SPPARK, 60.59e9, Source::SideBySide(63.33e9)),
    ("bn254 mul, montgomery", FF_P, 3.6e8, Source::Published),
    ("bn254 div, montgomery", FF_P, 1.5e8, Source::Published),
    ("bn254 inv, montgomery", FF_P, 1.7e8, Source::Published),
    ("bn254 exp, montgomery", FF_P, 3.1e7, Source::Published),
];
