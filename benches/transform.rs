//! Benchmarks of NTTs and LDEs, beside `winter-math` and `p3-dft`. The GPU benchmarks are skipped if there is no GPU.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use goldilocks_ptx::{Device, Layout, Lde, Ntt, Root};
use p3_dft::{Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::PrimeField64;
use p3_goldilocks::Goldilocks;
use std::time::Duration;
use winter_math::fft;
use winter_math::fields::f64::BaseElement;

fn words(count: usize) -> Vec<u64> {
    (1..=count as u64).map(|index| index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 1).collect()
}

fn by_winterfell(x: &[u64], is_lde: bool) -> Vec<u64> {
    let mut x: Vec<_> = x.iter().copied().map(BaseElement::new).collect();
    let (forward, inverse) = (fft::get_twiddles(x.len()), fft::get_inv_twiddles(x.len()));
    if is_lde {
        fft::interpolate_poly(&mut x, &inverse);
    }
    let (coset, blowup) = if is_lde { (7, 8) } else { (1, 1) };
    let values = fft::evaluate_poly_with_offset(&x, &forward, BaseElement::new(coset), blowup);
    values.iter().map(BaseElement::as_int).collect()
}

fn one_core(criterion: &mut Criterion) {
    const LOG_N: u32 = 18;
    let mut group = criterion.benchmark_group("one-core/2^18");
    group.throughput(Throughput::Elements(1 << LOG_N)).sample_size(20).measurement_time(Duration::from_secs(2));
    let (pool, mut ours) = (rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap(), words(1 << LOG_N));
    let mut winter: Vec<_> = ours.iter().copied().map(BaseElement::new).collect();
    let (p3, dft): (Vec<_>, _) = (ours.iter().copied().map(Goldilocks::new).collect(), Radix2DitParallel::default());
    let plan = Ntt::new(LOG_N).root(Root::Plonky3).plan(&Device::cpu()).unwrap();
    let twiddles = fft::get_twiddles(ours.len());
    plan.run(&mut ours).unwrap();
    assert!(dft.dft(p3.clone()).iter().map(Goldilocks::as_canonical_u64).eq(ours.iter().copied()));
    group.bench_function("ours", |bencher| bencher.iter(|| pool.install(|| plan.run(&mut ours))));
    group.bench_function("winter-math", |bencher| bencher.iter(|| fft::evaluate_poly(&mut winter, &twiddles)));
    group.bench_function("p3-dft", |bencher| bencher.iter(|| dft.dft(p3.clone())));
}

/// Times each transform between CUDA events, with the data already on the card.
fn on_a_gpu(criterion: &mut Criterion) {
    let Ok(gpu) = Device::cuda(0) else { return eprintln!("no benchmarks on a GPU: there is none") };
    let mut group = criterion.benchmark_group("cuda");
    group.sample_size(20).measurement_time(Duration::from_secs(1)).warm_up_time(Duration::from_millis(200));
    let cases = [(20, 256, false), (20, 1, false), (16, 4096, false), (24, 16, false), (20, 64, true)];
    for (log_n, columns, is_lde) in cases {
        let input = words(columns << log_n);
        let mut data = gpu.upload(&input).unwrap();
        let run: Box<dyn Fn(&mut _) -> f64> = if is_lde {
            let plan = Lde::new(log_n, columns, 8).layout(Layout::ColumnMajor).plan(&gpu).unwrap();
            let from = std::mem::replace(&mut data, gpu.zeros(8 * input.len()).unwrap());
            Box::new(move |to| plan.run_on(&from, to).unwrap())
        } else {
            let plan = Ntt::new(log_n).batch(columns).plan(&gpu).unwrap();
            Box::new(move |data| plan.run_on(data).unwrap())
        };
        run(&mut data);
        let expected = by_winterfell(&input[input.len() - (1 << log_n)..], is_lde);
        let mut last = vec![0; expected.len()];
        data.read(data.len() - last.len(), &mut last).unwrap();
        assert!(last == expected, "WRONG RESULT");
        group.throughput(Throughput::Elements(data.len() as u64));
        let name = format!("{}/2^{log_n} x {columns}", if is_lde { "lde" } else { "ntt" });
        let mut time = |runs| Duration::from_secs_f64((0..runs).map(|_| run(&mut data)).sum());
        group.bench_function(name, |bencher| bencher.iter_custom(&mut time));
    }
}

criterion_group!(benches, one_core, on_a_gpu);
criterion_main!(benches);
