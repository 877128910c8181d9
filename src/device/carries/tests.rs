use super::*;
use crate::device::{Emulator, Modules, open_gpu};
use crate::emu::CARDS;
use crate::lab::catalog::built_ins;
use std::collections::BTreeSet;

fn check_verdicts(device: &dyn Backend) {
    assert_eq!(wrong_answer(device).unwrap(), None);
    // Each edit makes one chain take the flag as the manual says, or drop it.
    for (chain, old, new) in [
        (0, "subc.cc.u32 high, d, t;\n    subc", "addc.u32 t, t, 0; sub.cc.u32 high, d, t; subc"),
        (1, "addc.u32 top, c, 0;", "subc.u32 top, 0, 0; sub.u32 top, c, top;"),
        (2, "addc.cc.u32 low, b, a;", "add.cc.u32 low, b, a;"),
        (3, "addc.cc.u32 low, a, c;", "add.cc.u32 low, a, c;"),
        (4, "addc.u32 top, 0xFFFFFFFF, 0;", "subc.u32 top, 0, 0; not.b32 top, top;"),
    ] {
        let reason = judge(device, &KERNEL.replace(old, new)).unwrap().expect(new);
        assert!(reason.contains(&format!(", {} gives", CHAINS[chain])) && reason.contains(device.name()), "{reason}");
    }
}

#[test]
fn the_emulator_passes_and_a_wrong_chain_is_named() {
    check_verdicts(&Emulator::new(&CARDS[0], u64::MAX));
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_passes_and_a_wrong_chain_is_named() {
    check_verdicts(&*open_gpu(0, u64::MAX).unwrap());
}

/// Each pair of an instruction that sets the flag and one that reads it, of which only one is a subtraction.
fn mixed_pairs(ptx: &str) -> BTreeSet<[String; 2]> {
    let opcodes = ptx.lines().filter_map(|line| line.split_whitespace().find(|word| !word.starts_with('@')));
    let (mut pairs, mut setter) = (BTreeSet::new(), "");
    for opcode in opcodes {
        let reads_flag = ["addc.", "subc.", "madc."].iter().any(|name| opcode.starts_with(name));
        if reads_flag && setter.starts_with("sub") != opcode.starts_with("sub") {
            pairs.insert([setter.to_owned(), opcode.to_owned()]);
        }
        if opcode.contains(".cc.") {
            setter = opcode;
        }
    }
    pairs
}

#[test]
fn the_test_has_every_mixed_chain_of_the_built_in_kernels() {
    let (modules, names) =
        (Modules::default(), BTreeSet::from_iter(built_ins().iter().map(|kernel| kernel.module_name())));
    let used = BTreeSet::from_iter(names.iter().flat_map(|name| mixed_pairs(&modules.get(name).unwrap().text)));
    assert_eq!(used, mixed_pairs(KERNEL));
}
