//! Builds the blueprint that a kernel is compared with: from a built-in kernel, from the reference NTT, or from lists
//! of values that the user supplies.

use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::field::{Blueprint, Value};
use crate::lab::catalog::{BuiltIn, Job, Role, words};
use crate::ops::ntt::{Root, reference};
use crate::ptx::ast::{MarkKind, Statement};
use crate::ptx::parse;

/// The name of the last stage, which is the kernel's first output buffer.
pub const STORE: &str = "store";
/// The host memory that a comparison of a dozen stages needs for each input element.
const BYTES_PER_ELEMENT: u64 = 2000;

/// A built-in kernel's blueprint for `input`.
pub fn of_built_in(kernel: &dyn BuiltIn, input: &[u64]) -> Result<Blueprint> {
    reserve_host_memory(BYTES_PER_ELEMENT * input.len() as u64)?;
    kernel.blueprint(input).ok_or_else(|| Error::Input(format!("{} has no stages", kernel.name())))
}

/// A built-in kernel's blueprint for the input of another job, without the stages that the job does not mark.
pub fn of_other_kernel(kernel: &dyn BuiltIn, job: &Job, marked: &MarkedStages) -> Result<Blueprint> {
    let mut blueprint = of_built_in(kernel, &first_input(job, Some(kernel.items().words))?)?;
    blueprint.stages.retain(|stage| marked.contains(&stage.name));
    Ok(blueprint)
}

/// A blueprint with only an output: the job's first input after NTTs of 2^`log_n` points, or after one whole NTT.
pub fn of_ntt(job: &Job, log_n: Option<u32>, root: Root) -> Result<Blueprint> {
    let input = first_input(job, log_n.map(|log_n| 1 << log_n))?;
    let log_n = log_n.unwrap_or(input.len().ilog2());
    Ok(Blueprint { stages: Vec::new(), output: Some(reference::batch(&input, 1 << log_n, root.of_order(log_n)?)) })
}

/// The words of the job's first input. Their number must be a multiple of `points`, or else a power of two.
fn first_input(job: &Job, points: Option<usize>) -> Result<Vec<u64>> {
    let missing = || Error::Input("--reference needs an `in` or `inout` buffer".into());
    let input = &job.buffers[job.first(Role::is_input).ok_or_else(missing)?].bytes;
    let bytes = input.len();
    let points = points.unwrap_or((bytes / 8).next_power_of_two().max(2));
    if bytes == 0 || !bytes.is_multiple_of(8 * points) {
        let message = format!("the input has {bytes} bytes, which are not whole transforms of {points} u64s");
        return Err(Error::Input(message));
    }
    Ok(words(input))
}

/// The stages that a job's `@stage` marks name, in the order of their first appearance in the text.
#[derive(Default)]
pub struct MarkedStages(Vec<MarkKind>);

impl MarkedStages {
    pub fn of(job: &Job) -> Result<Self> {
        let mut functions = parse(&job.module)?.functions;
        functions.retain(|function| !function.is_entry || job.launches.iter().any(|spec| spec.entry == function.name));
        let mut seen = std::collections::HashSet::new();
        let first_mention = |statement| match statement {
            Statement::Mark(mark) => seen.insert(mark.kind.label()?).then_some(mark.kind),
            _ => None,
        };
        Ok(Self(functions.into_iter().flat_map(|function| function.body).filter_map(first_mention).collect()))
    }

    pub fn contains(&self, stage: &str) -> bool {
        self.0.iter().any(|mark| mark.names(stage).is_some())
    }

    /// The labels of the marked stages that `blueprint` has no values for.
    pub fn missing_from(&self, blueprint: &Blueprint) -> Vec<String> {
        let is_missing = |mark: &&MarkKind| blueprint.stages.iter().all(|stage| mark.names(&stage.name).is_none());
        self.0.iter().filter(is_missing).filter_map(MarkKind::label).collect()
    }

    /// Sets the values of the stage `name`, in place of any that it had, and sorts the stages into the marks' order.
    pub fn insert(&self, blueprint: &mut Blueprint, name: &str, values: Vec<u64>) -> Result<()> {
        reserve_host_memory(128 * values.len() as u64)?;
        if name == STORE {
            blueprint.output = Some(values);
        } else {
            blueprint.stages.retain(|stage| stage.name != name);
            blueprint.stage(name, Value::Canonical, values);
        }
        let rank = |name: &str| self.0.iter().enumerate().find_map(|(index, mark)| Some((index, mark.names(name)?)));
        blueprint.stages.sort_by_key(|stage| rank(&stage.name));
        Ok(())
    }
}
