//! Criterion benchmarks of NTT-1024 on every back end: `cargo bench --bench ntt1024`.
//!
//! Each iteration is a run of `tester`, which checks its result and reports the time of its passes alone: CUDA events
//! on a GPU, and the host's clock otherwise. Without a GPU, its benchmarks are skipped.

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use std::process::Command;
use std::time::Duration;

/// Runs `tester`, and returns its JSON report, or its error message if it fails.
fn tester(arguments: &str) -> Result<serde_json::Value, String> {
    let run = Command::new(env!("CARGO_BIN_EXE_tester"))
        .args(arguments.split(' '))
        .arg("--json")
        .output()
        .expect("tester starts");
    serde_json::from_slice(&run.stdout).map_err(|_| String::from_utf8_lossy(&run.stderr).into_owned())
}

fn backend(criterion: &mut Criterion, backend: &str, cases: &[&str]) {
    if let Err(reason) = tester(&format!("1 1 --backend {backend}")) {
        return eprintln!("no benchmarks on {backend}: {reason}");
    }
    let mut group = criterion.benchmark_group(backend);
    // Starting `tester` takes far longer than the time that it reports, so limit each sample to one run.
    let instant = Duration::from_nanos(1);
    group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(instant).measurement_time(instant);
    for case in cases {
        let transforms =
            case.split(' ').take(2).map(|count| count.parse::<u64>().expect("a case starts with two counts")).product();
        let seconds = || {
            tester(&format!("{case} --backend {backend}")).unwrap()["seconds"].as_f64().expect("a report has a time")
        };
        group.throughput(Throughput::Elements(transforms));
        group.bench_function(*case, |bencher| {
            bencher.iter_custom(|runs| Duration::from_secs_f64((0..runs).map(|_| seconds()).sum()))
        });
    }
    group.finish();
}

fn benches(criterion: &mut Criterion) {
    let on_a_gpu = [
        "3072 100",
        "3072 100 --kernel classic",
        "3072 100 --shared-limit 99K",
        "3072 100 --kernel classic --shared-limit 99K",
        "262144 10",
    ];
    backend(criterion, "cuda", &on_a_gpu);
    backend(criterion, "emu", &["3072 10", "3072 10 --kernel classic"]);
    backend(criterion, "cpu", &["3072 10"]);
}

criterion_group!(all, benches);
criterion_main!(all);
