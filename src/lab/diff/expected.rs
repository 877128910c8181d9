//! Builds the blueprint that a kernel is compared with: from a built-in kernel, from the reference NTT, or from lists
//! of values that the user supplies.

use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::field::{Blueprint, Formula, Value, WideSample, inverse, mul, powers};
use crate::lab::catalog::{BuiltIn, Job, Role, words};
use crate::ops::ntt::{Order, Root, reference};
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

/// A built-in kernel's blueprint for the `input` of another job, without the stages that the job does not mark.
pub fn of_other_kernel(kernel: &dyn BuiltIn, input: &[u8], marked: &MarkedStages) -> Result<Blueprint> {
    let mut blueprint = of_built_in(kernel, &whole_items(input, Some(kernel.items().words))?)?;
    blueprint.stages.retain(|stage| marked.contains(&stage.name));
    Ok(blueprint)
}

/// The NTT that a kernel should compute. The fields mean what the options of `gptx ntt` do.
pub struct Transform {
    /// Without it, the whole input is one transform.
    pub log_n: Option<u32>,
    pub root: Root,
    /// The orders of the input and of the output.
    pub orders: [Order; 2],
    pub is_inverse: bool,
    pub coset: u64,
}

/// A blueprint with only an output: `input` after `transform`.
pub fn of_ntt(input: &[u8], transform: &Transform) -> Result<Blueprint> {
    let &Transform { log_n, root, orders: [from, to], is_inverse, coset } = transform;
    let input = whole_items(input, log_n.map(|log_n| 1 << log_n))?;
    let log_n = log_n.unwrap_or(input.len().ilog2());
    let (points, root) = (1 << log_n, root.of_order(log_n)?);
    // Bit reversal is its own inverse, so this converts both from and to `order`.
    let reordered = |mut words: Vec<u64>, order| {
        if order == Order::BitReversed {
            let reversed = |index: usize| index.reverse_bits() >> (usize::BITS - log_n);
            for transform in words.chunks_mut(points) {
                (0..points)
                    .filter(|&index| index < reversed(index))
                    .for_each(|index| transform.swap(index, reversed(index)));
            }
        }
        words
    };
    // Multiplies word j of each transform by `factor * shift^j`.
    let scaled = |words: Vec<u64>, factor, shift| {
        let factors = Vec::from_iter(powers(shift).take(points).map(|power| mul(power, factor)));
        Vec::from_iter(words.into_iter().zip(factors.iter().cycle()).map(|(word, &factor)| mul(word, factor)))
    };
    let input = reordered(input, from);
    let output = if is_inverse {
        scaled(reference::batch(&input, points, inverse(root)), inverse(points as u64), inverse(coset))
    } else {
        reference::batch(&scaled(input, 1, coset), points, root)
    };
    Ok(Blueprint { output: Some(reordered(output, to)), ..Blueprint::default() })
}

/// What a job should compute, as a function of the contents of one buffer.
pub enum Reference {
    Ntt(Transform),
    /// A built-in kernel. If the job is another kernel's, only the stages that it marks are expected.
    Kernel(Box<dyn BuiltIn>, Option<MarkedStages>),
}

impl Reference {
    pub fn kernel(&self) -> Option<&dyn BuiltIn> {
        if let Self::Kernel(kernel, _) = self { Some(&**kernel) } else { None }
    }

    pub fn blueprint(&self, input: &[u8]) -> Result<Blueprint> {
        match self {
            Self::Ntt(transform) => of_ntt(input, transform),
            Self::Kernel(kernel, Some(marked)) => of_other_kernel(&**kernel, input, marked),
            Self::Kernel(kernel, None) => {
                let input = words(input);
                Ok(Blueprint { output: kernel.output(&input), ..kernel.blueprint(&input).unwrap_or_default() })
            }
        }
    }

    /// The output alone.
    pub fn output(&self, input: &[u64]) -> Result<Vec<u64>> {
        let output = match self {
            Self::Ntt(transform) => of_ntt(bytemuck::cast_slice(input), transform)?.output,
            Self::Kernel(kernel, _) => kernel.output(input),
        };
        Ok(output.unwrap_or_default())
    }

    /// The blueprint as polynomials, if the reference is a kernel that has them. `input` must be whole items.
    pub fn formula(&self, input: &[WideSample]) -> Option<Formula<WideSample>> {
        let Self::Kernel(kernel, marked) = self else { return None };
        let items = input.chunks_exact(kernel.items().words).map(|item| kernel.formula(item));
        let mut formula = items.collect::<Option<Vec<_>>>()?.into_iter().reduce(|mut joined, next| {
            joined.stages.iter_mut().zip(next.stages).for_each(|((_, values), (_, next))| values.extend(next));
            joined.output.extend(next.output);
            joined
        })?;
        formula.stages.retain(|(name, _)| marked.as_ref().is_none_or(|marked| marked.contains(name)));
        Some(formula)
    }
}

/// The index of the `chosen` buffer, or else of the job's first input. If the reference `keeps_size`, the
/// first input that is as large as the first output is preferred, so that a table may come before the data.
pub fn input_of(job: &Job, chosen: Option<usize>, keeps_size: bool) -> Result<usize> {
    let is_table = |buffer: usize| job.setup.tables.iter().any(|(table, _)| *table == buffer);
    if chosen.is_some_and(|buffer| job.buffers[buffer].role.starts_unwritten() || is_table(buffer)) {
        return Err(Error::Input(
            "the reference's input must be a buffer that starts with data, such as a file's".into(),
        ));
    }
    let size = |index: usize| job.buffers[index].bytes.len();
    let preferred = job.first(Role::is_output).filter(|_| keeps_size).map(size);
    let inputs = (0..job.buffers.len()).filter(|&index| job.buffers[index].role.is_input());
    let index = chosen.or(inputs.min_by_key(|&index| Some(size(index)) != preferred));
    let missing = || Error::Input("a reference needs an `in` or `inout` buffer, or in a job one with `from`".into());
    index.ok_or_else(missing)
}

/// The words of `input`. Their number must be a multiple of `points`, or else a power of two.
fn whole_items(input: &[u8], points: Option<usize>) -> Result<Vec<u64>> {
    let bytes = input.len();
    let points = points.unwrap_or((bytes / 8).next_power_of_two().max(2));
    if bytes == 0 || !bytes.is_multiple_of(8 * points) {
        let message = format!("the input has {bytes} bytes, which are not whole transforms of {points} u64s");
        return Err(Error::Input(message));
    }
    Ok(words(input))
}

/// The stages that a job's `@stage` marks name, in the order of their first appearance in the text.
#[derive(Clone, Default)]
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
