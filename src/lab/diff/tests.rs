use super::*;
use crate::device::Modules;
use crate::emu::CARDS;
use crate::lab::catalog::{self, BuiltIn, Items, Runner};
use crate::ptx::ast::{Function, Instruction, MarkKind, Operand, Statement};
use crate::ptx::{Source, parse};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use std::collections::HashSet;

fn emulator() -> Emulator {
    Emulator::new(&CARDS[0], u64::MAX)
}

/// Compares a built-in kernel with its blueprint: through stores on `device`, or else through the emulator's registers.
fn report(device: Option<&dyn Backend>, kernel: &dyn BuiltIn, module: Source, input: &[u64], exact: bool) -> Report {
    let job = kernel.job(module, &CARDS[0].limits, input);
    let probe = device.map_or(Probe::Registers(emulator()), Probe::Stores);
    compare(probe, &job, &kernel.blueprint(input).unwrap(), exact).unwrap()
}

/// Checks each kernel that has stages. With a `device`, which tests only how marks become stores, one kernel stands for
/// its whole module.
fn check_every_kernel(device: Option<&dyn Backend>) {
    let (mut modules, staged) = (std::collections::HashSet::new(), catalog::built_ins().into_iter());
    let staged = staged.filter(|kernel| kernel.blueprint(&kernel.input(2, 0)).is_some());
    for kernel in staged.filter(|kernel| modules.insert(kernel.module_name()) || device.is_none()) {
        // Square waves along either axis push the sums to their extremes.
        let Items { words, few, .. } = kernel.items();
        let wave = |bit: u32| (0..words as u64).map(move |index| (index >> bit & 1) * u64::MAX);
        let mut input = kernel.input(few, 7);
        input.extend([0, 2, 4, 5, 7, 9].into_iter().flat_map(wave));
        if kernel.check_item_count(input.len() / words).is_err() {
            input.truncate(few * words);
        }
        let found = report(device, &*kernel, Modules::default().get(&kernel.module_name()).unwrap(), &input, true);
        assert!(found.verdict("").is_ok(), "{}: {:?} {:?}", kernel.name(), found.difference, found.broken_mark);
        assert_eq!(found.agreed.last().unwrap().0, STORE);
    }
}

/// Checks that a wrong primitive is blamed on the right stage, and that a false `@range` mark is reported.
fn check_blame(device: Option<&dyn Backend>) {
    let kernel = catalog::find("ntt1024-tuned").unwrap();
    let with = |primitive, text: &str, old, new| {
        let mut modules = Modules::default();
        modules.replace(primitive, Source::new("edited.ptx", text.replace(old, new))).unwrap();
        report(device, &*kernel, modules.get(&kernel.name()).unwrap(), &kernel.input(4, 1), false)
    };
    let normalize = include_str!("../../../ptx/limbs/normalize.ptx");
    let difference =
        with("cut", include_str!("../../../ptx/limbs/cut.ptx"), "high, 22", "high, 21").difference.unwrap();
    assert!(difference.to_string().contains("`shift-2`: block 0, thread 1, element 11"), "{difference}");
    let found = with("normalize", normalize, "@range high 2^22 2^25", "@range high 2^22 2^23");
    assert!(found.difference.is_none() && found.broken_mark.unwrap().contains("`high` is"));
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_every_stage_of_every_kernel_is_its_blueprint_and_every_mark_holds() {
    check_every_kernel(None);
    check_blame(None);
}

#[test]
fn marks_that_are_turned_into_stores_show_the_same() {
    check_every_kernel(Some(&emulator()));
    check_blame(Some(&emulator()));
}

#[test]
#[ignore = "needs a GPU"]
fn stages_are_compared_on_a_gpu() {
    check_blame(Some(&*crate::device::open_gpu(0, u64::MAX).unwrap()));
}

fn registers(operands: &[Operand]) -> Vec<usize> {
    let mut found = Vec::new();
    operands.iter().for_each(|operand| {
        operand.leaves(&mut |leaf| found.extend(if let Operand::Register(id) = leaf { Some(*id) } else { None }))
    });
    found
}

/// The first stage that depends on the result of statement `start`, found by following the data flow through the text.
fn stage_by_data_flow(kernel: &Function, start: usize, order: &[String]) -> Option<String> {
    let (mut affected, mut flag, mut reached) = (HashSet::new(), false, HashSet::new());
    for (index, statement) in kernel.body.iter().enumerate().skip(start) {
        match statement {
            Statement::Instruction(instruction @ Instruction { opcode, operands, .. }) if !operands.is_empty() => {
                let reads_flag = ["addc", "subc", "madc"].contains(&instruction.name());
                let hit = index == start
                    || flag && reads_flag
                    || registers(&operands[1..]).iter().any(|id| affected.contains(id));
                flag = if opcode.contains(".cc") { hit } else { flag };
                if instruction.name() == "st" {
                    reached.extend(hit.then_some(if opcode.contains("shared") { "transpose" } else { STORE }));
                } else {
                    for id in registers(&operands[..1]) {
                        _ = if hit { affected.insert(id) } else { affected.remove(&id) };
                    }
                }
            }
            Statement::Mark(mark) if let MarkKind::Stage { name, .. } = &mark.kind => {
                reached.extend(registers(&mark.operands[1..]).iter().any(|id| affected.contains(id)).then_some(&**name))
            }
            _ => {}
        }
    }
    order.iter().find(|stage| reached.contains(stage.as_str())).cloned()
}

/// The instruction with a constant (`how` = 0), an operand (1) or a sign (2) changed, if that is possible.
fn mutated(text: &str, how: usize, rng: &mut Xoshiro256PlusPlus) -> Option<String> {
    let (opcode, operands) = text.trim_end_matches(';').split_once(char::is_whitespace)?;
    let mut operands: Vec<_> = operands.split(',').map(|operand| operand.trim().to_owned()).collect();
    let (mut opcode, last) = (opcode.to_owned(), operands.len() - 1);
    match how {
        0 => operands[last] = (operands[last].parse::<i64>().ok()? ^ 1 << rng.random_range(0..4)).to_string(),
        1 if last == 2 && !opcode.contains("64") && operands[1] != operands[2] => operands[2] = operands[1].clone(),
        2 if opcode.starts_with("add") => opcode.replace_range(..3, "sub"),
        2 if opcode.starts_with("sub") => opcode.replace_range(..3, "add"),
        // A `mov` could not keep the `@no-wrap` of a negation.
        2 if opcode.starts_with("neg") => return Some(format!("add{} {}, 0;", &opcode[3..], operands.join(", "))),
        _ => return None,
    }
    Some(format!("{opcode} {};", operands.join(", ")))
}

/// Returns how many of 100 mutants changed the output, and the stages that were blamed for them.
fn check_mutants(name: &str) -> (usize, HashSet<String>) {
    let (kernel, module) = (catalog::find(name).unwrap(), Modules::default().get(name).unwrap());
    let (parsed, input) = (parse(&module).unwrap(), kernel.input(2, 5));
    let (function, blueprint) = (&parsed.functions[0], kernel.blueprint(&input).unwrap());
    let order: Vec<_> = blueprint.stages.iter().map(|stage| stage.name.clone()).chain([STORE.to_owned()]).collect();

    // Only instructions inside primitives are mutated, since those compute the data and not the addresses.
    let (mut rng, mut mutants) = (Xoshiro256PlusPlus::seed_from_u64(1), Vec::new());
    while mutants.len() < 100 {
        let at = rng.random_range(0..function.body.len());
        // Few instructions of these primitives can be mutated, so the last twelve mutants change their signs.
        let (is_reserved, rare) = (mutants.len() >= 88, ["twiddle", "gauss_add", "mul"]);
        if let Statement::Instruction(Instruction { place, .. }) = &function.body[at]
            && place.inlined.as_ref().is_some_and(|(name, _)| !is_reserved || rare.contains(&&**name))
            && let Some(new) =
                mutated(&module.text[place.span.clone()], if is_reserved { 2 } else { mutants.len() % 3 }, &mut rng)
        {
            mutants.push((at, place.span.clone(), new));
        }
    }
    let blame = |(at, span, new): &(usize, std::ops::Range<usize>, String)| {
        let text = [&module.text[..span.start], new, &module.text[span.end..]].concat();
        let (job, emulator) = (kernel.job(Source::new(name, text), &CARDS[0].limits, &input), emulator());
        let runner = Runner::new(&job, &emulator).unwrap();
        runner.run().unwrap();
        if Some(runner.first_output().unwrap()) == kernel.output(&input) {
            return None;
        }
        let blamed = report(None, &*kernel, job.module.clone(), &input, false).difference.unwrap().stage;
        let expected = stage_by_data_flow(function, *at, &order);
        assert_eq!(Some(&blamed), expected.as_ref(), "{new} for {}", &module.text[span.clone()]);
        Some(blamed)
    };
    let blamed: Vec<_> = mutants.par_iter().filter_map(blame).collect();
    (blamed.len(), blamed.into_iter().collect())
}

#[test]
fn each_of_200_mutants_that_changes_the_output_is_blamed_on_its_own_stage() {
    for name in ["ntt1024-tuned", "ntt1024-classic"] {
        let (changed, stages) = check_mutants(name);
        println!("{name}: {changed} of 100 mutants changed the output, in {stages:?}");
        assert!(changed > 80 && stages.len() >= 8);
    }
}
