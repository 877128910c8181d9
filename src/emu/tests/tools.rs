//! Tests of what the tools rely on: observers, single steps, checkpoints, other domains, and optimisations that do not
//! change results.

use super::*;
use crate::ptx::isa::{MAX_OUTPUTS, Pure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const SUMS: &str = "ld.global.u32 a, [mine]; mov.u32 b, s; mad.lo.u32 b, tid, 4, b; st.shared.u32 [b], a; bar.sync 0;
    xor.b32 b, b, 128; ld.shared.u32 c, [b];
    // @stage sum u64 0 c
    add.u32 r, a, c;";

fn prepare(body: &str, blocks: u32, options: Options) -> (Grid, Global) {
    launch(&source(".extern .shared .b8 s[];", body), Geometry::linear(blocks, 64, 256), options).unwrap()
}

#[test]
fn a_block_can_be_paused_cloned_and_resumed_at_every_step() {
    let (grid, global) = prepare(SUMS, 5, Options::LITERAL);
    let expected = Vec::from_iter((0..64).map(|tid| 2000 + tid + (tid ^ 32)));
    let (mut block, mut steps) = (grid.cluster(3, Words), 0);
    while block.upcoming().unwrap().is_some() {
        let (mut copy, memory) = (block.clone(), global.clone());
        copy.run(&memory, &mut ()).unwrap();
        assert_eq!(contents(&memory)[..64], expected);
        block.advance(&global).unwrap();
        steps += 1;
    }
    assert_eq!(contents(&global)[..64], expected);
    assert_eq!(steps, 2 * grid.program.operations.len());
}

/// An observer that records the operands of every mark in lane 1.
struct Marks(Vec<u64>);

impl Observer<Words> for Marks {
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        self.0.extend(view.mark().into_iter().flat_map(|mark| view.marked(mark, 1)).map(|(bits, _)| bits));
        Ok(())
    }
}

#[test]
fn a_mark_keeps_its_registers_alive_through_folding_and_reuse() {
    let body = "mul.lo.u32 a, tid, 3; mov.u32 b, a; add.u32 c, tid, 9; mul.lo.u32 r, c, c;\n// @stage only u64 7 b\n";
    let (grid, global) = prepare(body, 1, Options { marks: true, ..Options::FAST });
    let mut marks = Marks(Vec::new());
    grid.run_observed(&global, &mut marks).unwrap();
    assert_eq!(marks.0, [7, 3, 7, 99]);

    let [fast, literal] = [Options::FAST, Options::LITERAL].map(|options| prepare(body, 1, options).0.program);
    assert!(fast.operations.len() + 3 <= literal.operations.len() && fast.slots < literal.slots);
}

/// A domain in which a word is either known, or `None` because it depends on the buffer.
#[derive(Clone)]
struct Taint;

impl Domain for Taint {
    type Word = Option<u32>;

    fn constant(bits: u32) -> Option<u32> {
        Some(bits)
    }

    fn undefined() -> Option<u32> {
        None
    }

    fn known(word: Option<u32>) -> Option<u32> {
        word
    }

    fn apply(&mut self, pure: Pure, inputs: &[Option<u32>]) -> [Option<u32>; MAX_OUTPUTS] {
        let bits: Option<Vec<_>> = inputs.iter().copied().collect();
        bits.map_or([None; MAX_OUTPUTS], |bits| pure.apply(&bits).map(Some))
    }
}

/// Global memory whose contents are unknown. It records every word that is written to it.
#[derive(Default)]
struct Unknown(std::cell::RefCell<Vec<Option<u32>>>);

impl GlobalMemory<Option<u32>> for Unknown {
    fn check(&self, _: u64, _: u64) -> Result<(), String> {
        Ok(())
    }

    fn read(&self, _: u64, words: &mut [Option<u32>]) {
        words.fill(None);
    }

    fn write(&self, _: u64, words: &[Option<u32>]) {
        self.0.borrow_mut().extend(words);
    }
}

#[test]
fn the_same_machine_runs_over_another_domain() {
    let stored = |body: &str| {
        let memory = Unknown::default();
        let (grid, _) = prepare(body, 1, Options::FAST);
        grid.cluster(0, Taint).run(&memory, &mut ()).map(|_| memory.0.take()).map_err(|fault| fault.kind)
    };
    assert_eq!(stored("mul.lo.u32 r, tid, 2;"), Ok((0..64).map(|tid| Some(2 * tid)).collect()));
    assert_eq!(stored(SUMS), Ok(vec![None; 64]));
    assert_eq!(stored("ld.global.u32 a, [mine]; setp.eq.u32 p, a, 0; @p exit;"), Err(FaultKind::Undecided));
    assert_eq!(stored("ld.global.u32 a, [mine]; ld.shared.u32 r, [a];"), Err(FaultKind::Undecided));
}

#[test]
fn folding_and_reuse_change_no_random_programs_result() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut results = std::collections::HashSet::new();
    for _ in 0..500 {
        let mut body = ".reg .u32 turns; mov.u32 turns, 0; ld.global.u32 a, [mine]; mov.u32 b, 0; mov.u32 c, tid;
            setp.lt.u32 p, tid, 11; add.cc.u32 r, a, -1010; TOP:"
            .to_owned();
        for line in 0..30 {
            let [d, s, t] = [4, 6, 6].map(|choices| ["a", "b", "c", "r", "0", "5"][rng.random_range(0..choices)]);
            body += &format!("\nL{line}: {}", ["", "", "", "", "@p ", "@!p "][rng.random_range(0..6)]);
            body += &match rng.random_range(0..14) {
                0 | 1 => format!("mov.u32 {d}, {s};"),
                2 | 3 => format!("neg.s32 {d}, {s};"),
                4 | 5 => format!("add.s32 {d}, {s}, {t};"),
                6 => format!("sub.s32 {d}, {s}, {t};"),
                7 => format!("addc.cc.u32 {d}, {s}, {t};"),
                8 => format!("setp.lt.s32 p|q, {s}, {t};"),
                9 => format!("mul.lo.u32 {d}, {s}, {t}; mov.b64 x, {{{s}, {t}}}; mov.b64 {{_, {d}}}, x;"),
                11 | 12 => {
                    let high = ["a", "b", "c", "r"][rng.random_range(0..4)];
                    format!("mad.lo.cc.u32 {d}, {s}, -77, {t}; madc.hi.s32 {high}, {s}, -77, {high};")
                }
                10 => format!("xor.b32 {d}, {s}, tid;"),
                _ => format!("bra L{};", rng.random_range(line + 1..=30)),
            };
        }
        body += "\nL30: add.u32 turns, turns, 1; and.b32 c, c, 255; setp.lt.u32 q, turns, 3; @q bra TOP;
            mad.lo.u32 r, r, 31, a; mad.lo.u32 r, r, 31, b; madc.lo.u32 r, r, 31, c;";
        results.insert(run(40, &body).unwrap());
    }
    assert!(results.len() > 450);
}
