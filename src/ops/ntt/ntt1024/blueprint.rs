//! The blueprints of the NTT-32 and NTT-1024 kernels: the values at each stage, in exactly the form that the kernel
//! holds them. They are computed without the emulator.
//!
//! A stage lists 32 elements for each thread in turn, numbered as the kernel's `@stage` marks number them.

use super::root;
use crate::field::{self, Blueprint, Gauss, Limbs, Twiddle, Value};

/// The elements that one thread holds.
pub const PER_THREAD: usize = 32;

/// Zero, in a form that centres the limbs of a plain sum of 32 words.
pub const CENTRE: Limbs = Limbs([-(1 << 28), 16 - (1 << 28), 16, 0]);
/// -1, in limbs chosen so that adding it to input 0 brings every output into the range of `normalize_lifted`.
pub const LIFT: Limbs = Limbs([-1, 1 << 29, -32, 0]);

/// Computes a stage by calling `element(the thread's 32 values, thread, index)` for every thread and index.
fn each<T, U>(values: &[T], element: impl Fn(&[T], usize, usize) -> U) -> Vec<U> {
    let indices = (0..values.len()).map(|at| (at / PER_THREAD, at % PER_THREAD));
    indices.map(|(thread, index)| element(&values[thread * PER_THREAD..][..PER_THREAD], thread, index)).collect()
}

/// Transposes a 32 x 32 matrix, which swaps threads with indices.
pub fn transposed<T: Copy>(values: &[T]) -> Vec<T> {
    each(values, |_, thread, index| values[PER_THREAD * index + thread])
}

/// The last stage of an NTT-32 in each thread: four NTT-8s of the shifted values.
pub fn ntt8s(shifted: &[Limbs]) -> Vec<Limbs> {
    each(shifted, |x, _, k| Limbs::sum((0..8).map(|j2| x[8 * (k % 4) + j2].shift_root8(j2 * (k / 4)))))
}

/// The stages of `csrc/ntt/gauss32.cuh` for each thread's 32 products: the products as the kernel holds them, the
/// NTT-4s' outputs, and the shifted limbs.
pub fn gaussian_stages(products: &[Gauss]) -> (Vec<Gauss>, Vec<Gauss>, Vec<Limbs>) {
    // The kernel accumulates product j onto product j - 16, so the last 16 are sums.
    let sums = each(products, |x, _, j| Gauss::sum((j % 16..=j).step_by(16).map(|term| x[term])));
    let ntt4 =
        each(products, |x, _, index| Gauss::sum((0..4).map(|j1| x[8 * j1 + index % 8].times_i(j1 * (index / 8)))));
    let shifted = each(&ntt4, |x, _, index| x[index].cut(index / 8 * (index % 8)));
    (sums, ntt4, shifted)
}

impl Blueprint {
    /// Records the stage `load`, and splits its words into limbs.
    fn load(&mut self, words: Vec<u64>) -> Vec<Limbs> {
        self.stage("load", Value::Loose, words).into_iter().map(Limbs::split).collect()
    }

    /// An NTT-32 in each thread. In its first two stages, element 8 k1 + j2 is output k1 of column j2.
    fn ntt32(&mut self, suffix: &str, x: &[Limbs]) -> Vec<Limbs> {
        let ntt4 =
            each(x, |x, _, index| Limbs::sum((0..4).map(|j1| x[8 * j1 + index % 8].shift_root8(2 * j1 * (index / 8)))));
        let ntt4 = self.stage(&format!("ntt4{suffix}"), Value::Limbs, ntt4);
        let shifted = each(&ntt4, |x, _, index| x[index].shift_root32(index / 8 * (index % 8)));
        let shifted = self.stage(&format!("shift{suffix}"), Value::Limbs, shifted);
        self.stage(&format!("ntt8{suffix}"), Value::Limbs, ntt8s(&shifted))
    }

    fn normalize(&mut self, name: &str, x: &[Limbs]) -> Vec<u64> {
        self.stage(name, Value::Canonical, x.iter().map(|limbs| limbs.normalize()).collect())
    }
}

/// The blueprint of `ptx/kernels/ntt32.ptx`, for one thread's 32 inputs.
pub fn ntt32(input: &[u64]) -> Blueprint {
    let mut blueprint = Blueprint::default();
    let x = blueprint.load(input.to_vec());
    let x = blueprint.ntt32("", &x);
    blueprint.output = Some(blueprint.normalize("normalize", &x));
    blueprint
}

/// Exactly the u64 that the PTX primitive `mul_loose` returns, which need not be canonical.
fn mul_loose(x: u64, y: u64) -> u64 {
    let [w0, w1, w2, w3] = bytemuck::cast::<_, [u32; 4]>(u128::from(x) * u128::from(y)).map(i128::from);
    let p = i128::from(field::P);
    let value = w0 + ((w1 + w2) << 32) - w2 - w3 - ((w1 + w2) >> 32) * p;
    (if value < 0 { value + p } else { value }) as u64
}

/// The blueprint of `csrc/ntt/ntt1024_classic.cu`, for one warp's 1024 inputs.
pub fn classic(input: &[u64]) -> Blueprint {
    let mut blueprint = Blueprint::default();
    let x = blueprint.load(transposed(input));
    let x = blueprint.ntt32("", &x);
    let words = blueprint.normalize("normalize", &x);
    let words = blueprint.stage("transpose", Value::Canonical, transposed(&words));
    let roots = classic_roots();
    let twiddled = each(&words, |x, k1, j2| match j2 {
        0 => Limbs::split(x[0]),
        _ => Limbs::product(x[j2], (1..j2).fold(roots[k1], |factor, _| mul_loose(factor, roots[k1]))),
    });
    let x = blueprint.stage("twiddle", Value::Limbs, twiddled);
    let x = blueprint.ntt32("-2", &x);
    blueprint.output = Some(transposed(&blueprint.normalize("normalize-2", &x)));
    blueprint
}

/// The blueprint of `csrc/ntt/ntt1024_tuned.cu`, for one warp's 1024 inputs. If it `lifts`, stage `ntt8-2` holds x - 1.
pub fn tuned(input: &[u64], lifts: bool) -> Blueprint {
    let mut blueprint = Blueprint::default();
    let x = blueprint.load(transposed(input));
    let x = blueprint.ntt32("", &x);
    let centred = each(&x, |x, _, k1| if k1 == 0 { Limbs::sum([x[0], CENTRE]) } else { x[k1] });
    let x = blueprint.stage("transpose", Value::Limbs, transposed(&centred));

    let table = tuned_twiddles();
    let products = each(&x, |x, k1, j| x[j].twiddle(table[PER_THREAD * j + k1]));
    let (sums, ntt4, shifted) = gaussian_stages(&products);
    blueprint.stage("twiddle", Value::Gauss, sums);
    blueprint.stage("ntt4-2", Value::Gauss, ntt4);
    let x = ntt8s(&blueprint.stage("shift-2", Value::Limbs, shifted));
    let lifted = x.iter().map(|&x| Limbs::sum([x].into_iter().chain(lifts.then_some(LIFT))));
    blueprint.stage("ntt8-2", Value::Limbs, lifted.collect());
    blueprint.output = Some(transposed(&blueprint.normalize("normalize", &x)));
    blueprint
}

/// The classic kernel's table: w^k for k < 32.
pub fn classic_roots() -> Vec<u64> {
    field::powers(root()).take(PER_THREAD).collect()
}

/// The tuned kernel's table: w^(j2 k1), at 32 j2 + k1.
pub fn tuned_twiddles() -> Vec<Twiddle> {
    let row = |row_root| field::powers(row_root).take(PER_THREAD);
    let factors = classic_roots().into_iter().flat_map(row);
    factors.map(|w| Twiddle::new(w).expect("every 1024th root has this form")).collect()
}
