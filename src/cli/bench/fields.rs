//! `gptx bench field`.

use super::Report;
use crate::Device;
use crate::cli::{numbers, progress};
use crate::error::Result;
use crate::lab::bench::chains::{Chains, Field, MAX_DIMENSION, MAX_STEPS, Op};
use crate::lab::bench::fields;
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "For field")]
pub struct Options {
    /// The fields [default: both]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    field: Vec<Field>,
    /// The operations [default: all]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    op: Vec<Op>,
    /// The sides of the N x N grids, up to 16384 [default: three that suit the device]
    #[arg(long, value_name = "N", value_parser = numbers::count(MAX_DIMENSION), value_delimiter = ',')]
    #[arg(allow_negative_numbers = true)]
    dimension: Vec<u32>,
    /// The operations of each thread, up to 1048576 [default: by the cost of one]
    #[arg(long, value_name = "M", value_parser = numbers::count(MAX_STEPS), allow_negative_numbers = true)]
    iterations: Option<u32>,
}

/// From the smallest up.
pub fn dimensions(device: &Device, is_quick: bool) -> &'static [u32] {
    let all: &[u32] = match device.kernels() {
        Some(own) if own.is_emulated() => &[8, 16, 32],
        Some(_) => &[512, 1024, 2048],
        None => &[16, 32, 64],
    };
    if is_quick { &all[..1] } else { all }
}

/// Enough for a thread's conversions into the form and out of it to be about a hundredth of its time.
pub fn steps(field: Field, op: Op) -> u32 {
    match (field, op) {
        (_, Op::Add | Op::Sub) => 4096,
        (Field::Goldilocks, Op::Mul) => 2048,
        (Field::Bn254, Op::Mul) => 256,
        (Field::Goldilocks, _) => 32,
        (Field::Bn254, Op::Exp) => 1,
        (Field::Bn254, _) => 8,
    }
}

fn or_else<'a, T>(given: &'a [T], all: &'a [T]) -> &'a [T] {
    if given.is_empty() { all } else { given }
}

impl Options {
    /// A line for each dimension, with the forms side by side.
    fn table(&self, report: &mut Report, device: &Device, (field, op): (Field, Op), sides: &[u32]) -> Result<()> {
        let each =
            |text: &dyn Fn(&str) -> String| String::from_iter(field.forms().iter().map(|form| text(form.name())));
        report.text += &format!(
            "{} {} on {}\n{:24}{}\n",
            field.name(),
            op.name(),
            device.name(),
            "",
            each(&|name| format!("{name:>36}"))
        );
        let heads = each(&|_| format!("{:>14}{:>12}{:>10}", "total ms", "average ps", "op/s"));
        report.text += &format!("{:<14}iterations{heads}\n", "dimension");
        for &dimension in sides {
            let steps = self.iterations.unwrap_or(steps(field, op));
            report.text += &format!("{:<14}{steps:>10}", format!("{dimension} x {dimension}"));
            for &form in field.forms() {
                let job = Chains { form, op, dimension, steps };
                let times = fields::time(device.loader(), job)?;
                let (total, rate) = (1e3 * times.median, job.operations() / times.median);
                report.text += &format!("{total:>14.3}{:>12.2}{:>10}", 1e12 / rate, numbers::rate(rate));
                let row = json!({
                    "device": device.name(),
                    "field": field.name(),
                    "form": form.name(),
                    "op": op.name(),
                    "dimension": dimension,
                    "iterations": steps,
                    "average_seconds": 1.0 / rate,
                    "ops_per_second": rate,
                });
                report.push(row, times);
            }
            report.text += "\n";
        }
        report.text += "\n";
        Ok(())
    }

    pub fn run(&self, report: &mut Report, device: &Device, is_quick: bool) -> Result<()> {
        let (ops, sides) = (or_else(&self.op, &Op::ALL), or_else(&self.dimension, dimensions(device, is_quick)));
        let tables = Vec::from_iter(
            or_else(&self.field, &Field::ALL).iter().flat_map(|&field| ops.iter().map(move |&op| (field, op))),
        );
        let done = AtomicU64::new(0);
        let all = || {
            tables.iter().try_for_each(|&table| {
                self.table(report, device, table, sides).map(|()| _ = done.fetch_add(1, Relaxed))
            })
        };
        progress::showing("timing", tables.len() as u64, || done.load(Relaxed), all)
    }
}
