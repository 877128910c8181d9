//! Holds a kernel's PTX to its blueprint, stage by stage, on the emulator.

use crate::device::{Device, Emulator};
use crate::emu::{Fault, Flow, LANES, MarkChecker, Observer, Options, Problem, View, Words, lanes_of};
use crate::error::{Error, Result};
use crate::field::{Gauss, Limbs, P};
use crate::kernels::BuiltIn;
use crate::ntt::blueprint::{Blueprint, PER_THREAD, Value};
use crate::ptx::Source;
use crate::ptx::ast::{MarkKind, Place};
use std::collections::HashMap;
use std::fmt;

/// The stage that stands for the kernel's output in memory.
const STORE: &str = "store";

/// Where a value was seen.
#[derive(Debug)]
pub struct Site {
    pub block: u64,
    pub thread: usize,
    pub place: Place,
}

#[derive(Debug)]
pub struct Difference {
    pub stage: String,
    pub item: usize,
    /// Its place in the blueprint's stage: 32 times the thread's place in the item, plus the mark's index.
    pub position: usize,
    pub expected: Value,
    /// `None` if the kernel never marked this element.
    pub actual: Option<Value>,
    pub site: Option<Site>,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Loose(word) | Self::Canonical(word) => write!(f, "{word:016X}"),
            Self::Limbs(Limbs(limbs)) => write!(f, "{:016X} as limbs {limbs:?}", self.residue()),
            Self::Gauss(Gauss { re, im }) => write!(f, "{:016X} as {re} + {im} i", self.residue()),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stage, item, position, expected, actual, site } = self;
        write!(f, "the first difference is in stage `{stage}`: transform {item}")?;
        match site {
            Some(Site { block, thread, place }) => {
                write!(f, ", block {block}, thread {thread}, element {}\n  at        {place}", position % PER_THREAD)?
            }
            None => write!(f, ", element {position}")?,
        }
        let actual = actual.map_or("nothing: no mark gives this element".to_owned(), |value| value.to_string());
        write!(f, "\n  PTX       {actual}\n  blueprint {expected}")
    }
}

/// What one stage's marks showed, by item and position.
type Marked = HashMap<(usize, usize), (Value, Site)>;

/// Keeps what each stage mark shows.
struct Recorder {
    threads_per_item: usize,
    /// The item that each thread last named.
    items: HashMap<(u64, usize), usize>,
    stages: HashMap<String, Marked>,
}

impl Observer<Words> for Recorder {
    fn before(&mut self, view: &View<Words>) -> Result<Flow, Box<Problem>> {
        let Some(mark) = view.mark().filter(|mark| !matches!(mark.kind, MarkKind::Range { .. })) else {
            return Ok(Flow::Continue);
        };
        for lane in lanes_of(view.active) {
            let thread = view.warp * LANES + lane;
            let operands: Vec<_> = view.marked(mark, lane).map(|(bits, _)| bits).collect();
            let MarkKind::Stage { name, form } = &mark.kind else {
                self.items.insert((view.block, thread), operands[0] as usize);
                continue;
            };
            let value = match (form.as_str(), &operands[1..]) {
                ("u64", &[word]) => Value::Loose(word),
                ("canonical", &[word]) => Value::Canonical(word),
                ("gauss", &[re, im]) => Value::Gauss(Gauss { re: re as i64, im: im as i64 }),
                ("limbs", &[x0, x1, x2, x3]) => Value::Limbs(Limbs([x0, x1, x2, x3].map(|limb| limb as i32))),
                _ => {
                    return crate::emu::FaultKind::Mark.at(
                        lane,
                        "a stage's form is u64 or canonical with 1 register, gauss with 2, or limbs with 4".into(),
                    );
                }
            };
            let item = self.items.get(&(view.block, thread)).copied().unwrap_or_default();
            let position = (thread % self.threads_per_item * PER_THREAD).wrapping_add(operands[0] as usize);
            let site = Site { block: view.block, thread, place: mark.place.clone() };
            self.stages.entry(name.clone()).or_default().insert((item, position), (value, site));
        }
        Ok(Flow::Continue)
    }
}

/// A run's marks are checked to its end, and the first that fails is kept. It may only be a wrong stage's consequence.
#[derive(Default)]
struct FirstBrokenMark(Option<String>);

impl Observer<Words> for FirstBrokenMark {
    fn before(&mut self, view: &View<Words>) -> Result<Flow, Box<Problem>> {
        if self.0.is_none()
            && let Err(problem) = MarkChecker.before(view)
        {
            let place = view.program.place(view.at).cloned();
            let Problem { kind, lane, message } = *problem;
            self.0 = Some(
                Fault { kind, message, block: [view.block as u32, 0, 0], thread: view.warp * LANES + lane, place }
                    .to_string(),
            );
        }
        Ok(Flow::Continue)
    }
}

pub struct Report {
    /// The stages that agree, in order, with the number of values compared in each.
    pub agreed: Vec<(String, usize)>,
    pub difference: Option<Difference>,
    /// The first `@range` or `@no-wrap` mark that did not hold.
    pub broken_mark: Option<String>,
}

fn agrees(actual: Value, expected: Value, exact: bool) -> bool {
    match actual {
        _ if exact => actual == expected,
        Value::Canonical(word) if word >= P => false,
        _ => actual.residue() == expected.residue(),
    }
}

/// Runs `module`, which is `kernel` or an edit of it, on `input`. Stages must agree mod p, or limb for limb if `exact`.
pub fn compare(emulator: Emulator, kernel: BuiltIn, module: &Source, input: &[u64], exact: bool) -> Result<Report> {
    let blueprint_of = kernel
        .blueprint()
        .ok_or_else(|| Error::Input(format!("{} is for timing, and has no stages", kernel.name())))?;
    let blueprints: Vec<Blueprint> = input.chunks(kernel.points()).map(blueprint_of).collect();

    let emulator = emulator.with_options(Options::LITERAL).with_step_limit(1_000_000 * blueprints.len() as u64);
    let recorder =
        Recorder { threads_per_item: kernel.points() / PER_THREAD, items: HashMap::new(), stages: HashMap::new() };
    let (mut observers, mut output) = ((recorder, FirstBrokenMark::default()), vec![0u64; input.len()]);
    kernel.with_launch(&emulator, module, input, |launch, data| {
        let (grid, global) = emulator.stage(launch)?;
        grid.run_observed(&global, &mut observers)?;
        emulator.stream()?.download(data, 0, bytemuck::cast_slice_mut(&mut output))
    })?;
    let (mut recorder, FirstBrokenMark(broken_mark)) = observers;

    let mut report = Report { agreed: Vec::new(), difference: None, broken_mark };
    let names = blueprints[0].stages.iter().map(|stage| stage.name.as_str()).chain([STORE]);
    for (index, stage) in names.enumerate() {
        let mut marked = recorder.stages.remove(stage).unwrap_or_default();
        for (item, blueprint) in blueprints.iter().enumerate() {
            let stored = || blueprint.output().into_iter().map(Value::Canonical).collect();
            let values: Vec<_> = blueprint.stages.get(index).map_or_else(stored, |stage| stage.values.clone());
            for (position, expected) in values.into_iter().enumerate() {
                let (actual, site) = match stage {
                    STORE => (Some(Value::Canonical(output[item * kernel.points() + position])), None),
                    _ => marked.remove(&(item, position)).unzip(),
                };
                if !actual.is_some_and(|actual| agrees(actual, expected, exact)) {
                    report.difference =
                        Some(Difference { stage: stage.to_owned(), item, position, expected, actual, site });
                    return Ok(report);
                }
            }
        }
        report.agreed.push((stage.to_owned(), input.len()));
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emu::PROFILES;
    use crate::modules::Modules;

    fn report(kernel: BuiltIn, modules: &Modules, input: &[u64], exact: bool) -> Report {
        compare(Emulator::new(&PROFILES[0], u64::MAX), kernel, &modules.get(&kernel.name()).unwrap(), input, exact)
            .unwrap()
    }

    #[test]
    fn every_stage_of_every_kernel_is_its_blueprint_and_every_mark_holds() {
        for kernel in BuiltIn::all().filter(|kernel| kernel.blueprint().is_some()) {
            // Square waves along either axis push the sums to their extremes.
            let waves = [0, 2, 4, 5, 7, 9]
                .into_iter()
                .flat_map(|bit| (0..kernel.points() as u64).map(move |index| (index >> bit & 1) * u64::MAX));
            let input: Vec<_> = kernel.default_input(7).into_iter().chain(waves).collect();
            let Report { agreed, difference, broken_mark } = report(kernel, &Modules::default(), &input, true);
            assert_eq!(
                (difference.map(|difference| difference.to_string()), broken_mark),
                (None, None),
                "{}",
                kernel.name()
            );
            assert_eq!(agreed.last().unwrap().0, STORE);
        }
    }

    #[test]
    fn a_broken_primitive_is_blamed_on_its_first_stage() {
        let kernel = BuiltIn::named("ntt1024-tuned").unwrap();
        let edits = [
            ("shift_root32", include_str!("../../ptx/shift_root32.ptx"), "sub.s32 y0", "add.s32 y0", "shift"),
            ("twiddle", include_str!("../../ptx/twiddle.ptx"), "x2, a0", "x2, a1", "twiddle"),
            ("cut", include_str!("../../ptx/cut.ptx"), "high, 22", "high, 21", "shift-2"),
            ("normalize", include_str!("../../ptx/normalize.ptx"), "x2, 256", "x2, 255", "normalize"),
        ];
        for (primitive, text, old, new, stage) in edits {
            let mut modules = Modules::default();
            modules.replace(primitive, Source::new("edited.ptx", text.replace(old, new))).unwrap();
            assert_eq!(report(kernel, &modules, &kernel.default_input(1), false).difference.unwrap().stage, stage);
        }
    }
}
