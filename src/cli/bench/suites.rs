//! The tables of every `gptx bench` suite except `all`.

use crate::cli::table::{Cell, Table};
use crate::cli::{commit, numbers, progress};
use crate::error::Result;
use crate::lab::bench::chains::{Chains, Field, MAX_DIMENSION, MAX_STEPS, Op};
use crate::lab::bench::commits::{self, BLOWUP, TimedCommit};
use crate::lab::bench::hashes::{self, PATIENCE_SECONDS, Sweep};
use crate::lab::bench::{Times, fields, inputs, transforms};
use crate::{Device, Hash};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "For field")]
pub struct FieldOptions {
    /// The fields [default: both]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    field: Vec<Field>,
    /// The operations [default: all]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    op: Vec<Op>,
    /// The sides of the N x N grids, up to 16384 [default: three sizes that suit the device]
    #[arg(long, value_name = "N", value_parser = numbers::count(MAX_DIMENSION), value_delimiter = ',')]
    #[arg(allow_negative_numbers = true)]
    dimension: Vec<u32>,
    /// The number of operations in each thread's chain, up to 1048576 [default: fewer for costlier operations]
    #[arg(long, value_name = "M", value_parser = numbers::count(MAX_STEPS), allow_negative_numbers = true)]
    iterations: Option<u32>,
}

/// Runs suites, and collects their output as text and as JSON.
#[derive(Default)]
pub struct SuiteRun {
    pub is_quick: bool,
    /// The random input, which all measurements share.
    pub data: Vec<u64>,
    /// Each table's text, under its title.
    pub sections: Vec<String>,
    /// The JSON objects of all tables' rows.
    pub rows: Vec<Value>,
}

/// Times each case while showing progress, and collects the results.
fn each_with_progress<C, T, R: FromIterator<T>>(cases: &[C], mut time: impl FnMut(&C) -> Result<T>) -> Result<R> {
    progress::counting("timing", cases.len() as u64, |done| {
        cases.iter().map(|case| time(case).inspect(|_| _ = done.fetch_add(1, Relaxed))).collect()
    })
}

fn milliseconds(heading: impl ToString, seconds: f64, decimals: usize) -> Cell {
    Cell::number(heading, format!("{:.decimals$}", 1e3 * seconds))
}

fn range(times: Times) -> Cell {
    Cell::number("range", format!("{:.1}%", times.spread()))
}

fn grid(side: usize) -> Cell {
    Cell::text("dimension", format!("{side} x {side}")).json("dimension", side)
}

fn given_or<'a, T>(given: &'a [T], default: &'a [T]) -> &'a [T] {
    if given.is_empty() { default } else { given }
}

fn skipped_sizes(sweep: &Sweep) -> String {
    let note = format!("Larger sizes were skipped: one run would take over {PATIENCE_SECONDS} s.\n");
    if sweep.is_cut_short { note } else { String::new() }
}

impl SuiteRun {
    fn add(&mut self, text: String, table: &Table) {
        self.sections.push(text);
        self.rows.extend(table.objects());
    }

    /// `gptx bench ntt` and `gptx bench lde`.
    pub fn transforms(&mut self, device: &Device, is_lde: bool) -> Result<()> {
        let log_words = transforms::log_words(device, self.is_quick)?;
        let cases = if is_lde {
            transforms::lde_cases(log_words, &transforms::LDE_SHAPES)?
        } else {
            [transforms::ntt_cases(log_words, device.is_gpu())?, transforms::sweep_cases(log_words)?].concat()
        };
        let mut rig = transforms::Rig::new(device, inputs::first(&mut self.data, 1 << log_words)?)?;
        let table: Table = each_with_progress(&cases, move |case @ &transforms::Case { spec, kind, .. }| {
            let times = rig.time(case)?;
            let rate = case.elements() as f64 / times.median;
            Ok([
                Cell::hidden("device", device.name()),
                Cell::text("work", case.shape()).json("log_n", spec.log_n).json("columns", spec.columns),
                Cell::hidden("blowup", 1 << spec.log_blowup()),
                Cell::text("kind", kind).json("kind", kind),
                milliseconds("median ms", times.median, 4).json_fields(times),
                range(times),
                Cell::number("elements/s", numbers::rate(rate)).json("elements_per_second", rate),
            ])
        })?;
        self.add(format!("Transforms on {}\n{}", device.name(), table.text()), &table);
        Ok(())
    }

    /// `gptx bench field`: a table for each field and operation, with the forms side by side.
    pub fn fields(&mut self, device: &Device, options: &FieldOptions) -> Result<()> {
        let dimensions = given_or(&options.dimension, fields::dimensions(device, self.is_quick));
        let row = |chains @ Chains { form, op, dimension, steps }| {
            let times = fields::time(device, chains)?;
            let rate = chains.operations() / times.median;
            let names =
                json!({"device": device.name(), "field": form.field().name(), "form": form.name(), "op": op.name()});
            Ok([
                grid(dimension as usize).json_fields(names),
                Cell::number("iterations", steps).json("iterations", steps),
                milliseconds(format!("{}\ntotal ms", form.name()), times.median, 3).json_fields(times),
                Cell::number("average ps", format!("{:.2}", 1e12 / rate)).json("average_seconds", 1.0 / rate),
                Cell::number("op/s", numbers::rate(rate)).json("ops_per_second", rate),
            ])
        };
        let with_each_op = |&field: &Field| given_or(&options.op, &Op::ALL).iter().map(move |&op| (field, op));
        let cases = Vec::from_iter(given_or(&options.field, &Field::ALL).iter().flat_map(with_each_op));
        each_with_progress(&cases, |&(field, op)| {
            let steps = options.iterations.unwrap_or(fields::steps(field, op));
            let each_form = |&dimension| field.forms().iter().map(move |&form| Chains { form, op, dimension, steps });
            let table = dimensions.iter().flat_map(each_form).map(row).collect::<Result<Table>>()?;
            let text = table.side_by_side(field.forms().len(), 2).text();
            self.add(format!("{} {} on {}\n{text}", field.name(), op.name(), device.name()), &table);
            Ok(())
        })
    }

    /// `gptx bench hash`.
    pub fn row_hashes(&mut self, device: &Device, hash: Hash) -> Result<()> {
        let sweep = hashes::sweep_rows(device, hash, self.is_quick, &mut self.data)?;
        let table = Table::from_iter(sweep.rows.iter().map(|&(side, mode, Times { runs, total, .. })| {
            let average = total / runs as f64;
            let rate = (side * side) as f64 / average;
            [
                grid(side).json("hash", hash.name()).json("device", device.name()),
                Cell::text("mode", mode).json("mode", mode),
                Cell::number("iterations", runs).json("iterations", runs),
                milliseconds("total ms", total, 3).json("seconds", total),
                milliseconds("average ms", average, 3).json("average_seconds", average),
                Cell::number("op/s", numbers::rate(rate)).json("ops_per_second", rate),
            ]
        }));
        self.add(format!("{} on {}\n{}{}", hash.name(), device.name(), table.text(), skipped_sizes(&sweep)), &table);
        Ok(())
    }

    /// `gptx bench merkle`, with the approaches side by side.
    pub fn trees(&mut self, device: &Device, hash: Hash) -> Result<()> {
        let sweep = hashes::sweep_trees(device, hash, self.is_quick, &mut self.data)?;
        let table = Table::from_iter(sweep.rows.iter().map(|&(leaves, approach, times)| {
            let names = json!({"hash": hash.name(), "device": device.name(), "approach": approach, "leaves": leaves});
            [
                Cell::text("leaves", format!("2^{}", leaves.ilog2())).json_fields(names),
                milliseconds(approach, times.median, 3).json("seconds", times.median),
            ]
        }));
        let text = table.side_by_side(hashes::approaches(device).len(), 1).text() + &skipped_sizes(&sweep);
        let title = format!("{} on {}: the total time of a tree's kernels, in ms", hash.name(), device.name());
        self.add(format!("{title}\n{text}"), &table);
        Ok(())
    }

    /// `gptx bench commit`.
    pub fn commitments(&mut self, devices: &[Device], hash: Hash) -> Result<()> {
        let cases = commits::measure(devices, hash, self.is_quick, usize::MAX, &mut self.data)?;
        let table = Table::from_iter(cases.iter().map(|case @ &TimedCommit { times, .. }| {
            let peak = case.devices.iter().map(|usage| usage.peak_bytes).max().unwrap_or(0);
            let of_lde = if peak == 0 { "-".into() } else { format!("{:.2}", peak as f64 / case.lde_bytes as f64) };
            [
                Cell::hidden("device", devices[0].name()).json("hash", hash.name()).json("blowup", BLOWUP),
                Cell::text("trace", case.name()).json_fields(case),
                milliseconds("median ms", times.median, 1),
                range(times),
                Cell::number("permutations/s", numbers::rate(case.permutations as f64 / times.median)),
                Cell::number("peak memory", commit::counted(peak)).json("peak_bytes", peak),
                Cell::number("peak / LDE", of_lde),
            ]
        }));
        let title = format!("{} on {}, blowup {BLOWUP}", hash.name(), commit::several(devices.len(), &devices[0]));
        self.add(format!("{title}: from a row-major trace on the host to the root\n{}", table.text()), &table);
        self.sections.push(format!("The phases of the first case, in ms:\n{}\n", commit::table(&cases[0].devices)));
        Ok(())
    }
}
