//! The fuzzer's entry point. It runs arbitrary text through as many of the tools as accept it. Errors are expected, but
//! no input may cause a panic or a hang.

use super::bounds::{Assumption, prove};
use super::profile::profile;
use super::sanitize;
use crate::device::{Emulator, Geometry, Modules};
use crate::emu::{CARDS, Options};
use crate::error::Result;
use crate::lab::catalog::{Argument, HostBuffer, Role, Runner, Signature};
use crate::ptx::Source;
use std::sync::LazyLock;

/// Parses, links and decodes a module, and runs its only kernel under the range prover, the sanitizer and the profiler,
/// with made-up arguments and a limit of 3000 steps.
pub fn try_ptx(text: &str) -> Result<()> {
    static MODULES: LazyLock<Modules> = LazyLock::new(Modules::default);
    let signature = Signature::of(&MODULES, &Source::of_file("fuzz.ptx", text), None)?;
    let argument = |bytes: u64| match bytes {
        8 => Argument::Buffer(HostBuffer::new(Role::InOut, &[3; 64])),
        _ => Argument::Value(vec![1; bytes.min(1 << 16) as usize]),
    };
    let arguments = signature.parameter_bytes().take(64).map(argument).collect();
    let job = signature.job(Geometry::linear(1, 40, 256), arguments);
    let new_emulator = || Emulator::new(&CARDS[0], u64::MAX).with_step_limit(3000);
    prove(new_emulator(), &job, &Assumption::for_job(&job, Vec::new(), &[]), [])?;
    let checker = new_emulator().with_options(Options::CHECKED);
    let runner = Runner::new(&job, &checker)?;
    sanitize::check(runner.grids(), &runner.roles().collect(), 1 << 30)?;
    profile(new_emulator(), &MODULES, &job, 1, 1).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn a_kernel_with_random_words_replaced_never_panics() {
        let words: Vec<_> =
            include_str!("../../tests/kernels/everything.ptx").split_inclusive([' ', '\n', ',', '.', ';']).collect();
        try_ptx(&words.concat()).unwrap();
        let (mut rng, mut ran) = (Xoshiro256PlusPlus::seed_from_u64(1), 0);
        for _ in 0..4000 {
            let mut damaged = words.clone();
            for _ in 0..rng.random_range(1..3) {
                // Prefer a word that ends in the same separator, because the result is more likely to parse.
                let at = rng.random_range(0..words.len());
                let others = (0..20).map(|_| words[rng.random_range(0..words.len())]);
                let ends_alike = |word: &str| word.chars().last() == words[at].chars().last();
                damaged[at] = others.reduce(|kept, other| if ends_alike(other) { other } else { kept }).unwrap();
            }
            ran += usize::from(try_ptx(&damaged.concat()).is_ok());
        }
        assert!((100..3000).contains(&ran), "{ran}");
    }
}
