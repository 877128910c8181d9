//! The circuits must compute what the terms do, because a claim is proved when its circuit has no solution.

use super::*;
use crate::lab::bounds::circuit::{Circuit, Products, Search};
use crate::lab::bounds::{Interval, Reach, Slice, Terms};
use crate::lab::selftest::Hard;
use crate::ptx::ast::Type;
use crate::ptx::isa::Pure;

#[test]
fn a_circuit_with_fixed_inputs_has_the_emulators_result_and_no_other() {
    let (mut hard, mut checked) = (Hard::new(1), 0);
    for pure in Pure::all().filter(|pure| !pure.is_float()) {
        let count = pure.signature().inputs.iter().map(|kind| kind.words()).sum();
        let (mut terms, any) = (Terms::default(), Interval::of(Type::U32));
        let given = Vec::from_iter((0..count).map(|_| hard.within(&(any.low..=any.high))));
        // The last operand is often a shift count or a selector, which has a rule only if it is a constant.
        let range =
            |at: usize| if at + 1 == count && count > 1 { Interval::new(given[at] % 24, given[at] % 24) } else { any };
        let inputs = Vec::from_iter((0..count).map(|at| terms.unknown(at as u64 + 1, range(at))));
        let given =
            Vec::from_iter((0..count).map(|at| given[at].clamp(range(at).low, range(at).high).max(range(at).low)));
        let word = terms.lower(pure, &inputs).words[0];
        let result = terms.wrap(word, Type::U32);
        let slice = Slice::new(&terms, &[(result, Reach::WHOLE)]);
        let is_modelled = |(step, term): (&crate::lab::bounds::Step, _)| {
            step.kind != crate::lab::bounds::Kind::Leaf || step.range.width() == 0 || inputs.contains(term)
        };
        if !slice.steps.iter().zip(&slice.terms).all(is_modelled) {
            continue;
        }
        let fixed = |step: usize| (-1, given[inputs.iter().position(|&input| input == slice.terms[step]).unwrap()]);
        let mut circuit = Circuit::new(&slice.steps, Products::Exact, Instant::now() + TIME_LIMIT, fixed);
        let expected = pure.apply(&Vec::from_iter(given.iter().map(|&value| value as u32)))[0].into();
        let bits = circuit.steps[slice.place(result).unwrap()].clone();
        assert_eq!((circuit.solve(1000), circuit.value(&bits)), (Search::Found, expected), "{pure} of {given:x?}");
        let differs = circuit.outside(&bits, [&circuit.value(&bits); 2]);
        circuit.require(&differs);
        assert_eq!(circuit.solve(10_000), Search::Impossible, "{pure} of {given:x?}");
        checked += 1;
    }
    assert!(checked > 200, "{checked}");
}
