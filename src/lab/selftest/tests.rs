use super::contract::Case;
use super::*;
use crate::device::{Backend, Emulator, Modules};
use crate::emu::CARDS;
use crate::ptx::Source;

const NORMALIZE: &str = include_str!("../../../ptx/limbs/normalize.ptx");

fn emulator() -> Emulator {
    Emulator::new(&CARDS[0], u64::MAX)
}

fn check_primitives(device: &dyn Backend, cases: usize) {
    for contract in contracts() {
        let found = contract.test(device, &Modules::default(), contract.cases(2, cases)).unwrap();
        assert!(found.is_none(), "{}: {found:?}", contract.name);
    }
}

#[test]
fn the_primitives_keep_their_contracts_on_the_emulator() {
    // The prover covers all operands of most primitives, so a few cases are enough here.
    check_primitives(&emulator(), 4000);
}

#[test]
fn the_emulator_gives_the_results_recorded_on_hardware() {
    assert_eq!(instructions::judge(&emulator(), None).unwrap().differences, [""; 0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_agrees_on_the_primitives_and_the_instructions() {
    let gpu = crate::device::open_gpu(0, u64::MAX).unwrap();
    check_primitives(&*gpu, 20_000);
    assert_eq!(instructions::judge(&emulator(), Some(&*gpu)).unwrap().differences, [""; 0]);
}

#[test]
fn the_contracts_state_the_ranges_that_the_marks_do() {
    // Cases at the ends of the contract's ranges must satisfy the `@range` marks, and a case one step beyond must not.
    // BN254 is left out, because no mark can state the range of a number that spans four registers.
    for contract in contracts().into_iter().filter(|contract| contract.output != operand::Form::Bn254) {
        let registers = contract.registers();
        let ends = |high: bool| {
            registers.iter().map(|(range, _)| if high { *range.end() } else { *range.start() }).collect::<Case>()
        };
        let counterexample =
            |cases: Vec<Case>| contract.test(&emulator(), &Modules::default(), cases.into_iter()).unwrap();
        assert!(counterexample(vec![ends(false), ends(true)]).is_none());
        let (range, ty) = &registers[0];
        let mut beyond = ends(false);
        beyond[0] = range.start() - 1;
        if crate::ptx::ast::Type::named(ty).unwrap().range().contains(&beyond[0]) {
            assert!(counterexample(vec![beyond]).is_some(), "{}", contract.name);
        }
    }
}

/// The reason that the self-test gives for rejecting `text` with `old` changed to `new`. Also checks that the
/// counterexample fails in the same way when it is replayed alone.
fn rejection(primitive: &str, text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old));
    let mut modules = Modules::default();
    modules.replace(primitive, Source::new("mine.ptx", text.replace(old, new))).unwrap();
    let contract = Contract::find(&modules, primitive).unwrap();
    let found = contract.test(&emulator(), &modules, contract.cases(1, 5000)).unwrap().expect("the fault is found");
    contract.check_operands(&found.operands).unwrap();
    let replayed = contract.test(&emulator(), &modules, [found.operands].into_iter()).unwrap().unwrap();
    assert_eq!(replayed.reason, found.reason);
    found.reason
}

#[test]
fn a_normalize_without_its_last_correction_is_caught() {
    let reason = rejection("normalize", NORMALIZE, "addc.u32 fix, 0xFFFFFFFF, 0;", "mov.u32 fix, 0;");
    assert!(reason.starts_with("the value is wrong"), "{reason}");
}

#[test]
fn faults_that_random_operands_would_miss_are_caught() {
    let leave_unreduced = |below: u64| {
        format!(
            "mov.b64 r, {{low, high}}; .reg .pred small; \
             setp.lt.u64 small, r, {below}; @small add.u64 r, r, 0xFFFFFFFF00000001;"
        )
    };
    // Two faults: sums in [p, 2^64) are left unreduced, or zero is returned as p.
    for below in [u32::MAX.into(), 1] {
        let reason = rejection("normalize", NORMALIZE, "mov.b64 r, {low, high};", &leave_unreduced(below));
        assert!(reason.starts_with("the value is right mod p, but"), "{reason}");
    }
    // This borrow happens once in 2^32 random products.
    let mul_loose = include_str!("../../../ptx/words/mul_loose.ptx");
    let reason = rejection("mul_loose", mul_loose, "subc.u32 fix, 0, 0;", "mov.u32 fix, 0;");
    assert!(reason.starts_with("the value is wrong"), "{reason}");
}

#[test]
fn a_fault_at_one_shift_amount_is_caught() {
    let text = include_str!("../../../ptx/limbs/shift_root32.ptx");
    let edit = "shr.u32 turns, k, 2; setp.eq.u32 whole_limbs, k, 31; @whole_limbs mov.u32 turns, 3;";
    assert!(rejection("shift_root32", text, "shr.u32 turns, k, 2;", edit).starts_with("the value is wrong"));
}

#[test]
fn a_false_mark_is_caught_with_its_line() {
    let reason = rejection("normalize", NORMALIZE, "shl.b32 m, n3, 8;  // @wraps", "shl.b32 m, n3, 8;  // @no-wrap");
    assert!(reason.starts_with("mine.ptx:19: `shl.b32` is marked @no-wrap"), "{reason}");
    let reason = rejection("normalize", NORMALIZE, "@range high 2^22 2^25", "@range high 2^22 2^24");
    assert!(reason.contains("`high` is"), "{reason}");
}

#[test]
fn an_endless_primitive_is_stopped() {
    let reason = rejection("normalize", NORMALIZE, "neg.s32 n3, x3;", "AGAIN: bra AGAIN; neg.s32 n3, x3;");
    assert!(reason.contains("endless loop"), "{reason}");
}
