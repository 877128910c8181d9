//! `gptx bounds`.

use super::run::place_json;
use super::{backend, output, subject};
use crate::device::Backend;
use crate::device::LaunchSpec;
use crate::error::{Error, Result};
use crate::lab::bounds::{Assumption, skipped};
use crate::lab::bounds::{Elements, Failure, Interval, Line, Report, Stage};
use crate::lab::bounds::{prove, prove_all};
use crate::lab::catalog::Job;
use crate::ptx::ast::{Class, Type};
use serde_json::{Value, json};

/// Prove that nothing in a kernel wraps by accident, whatever its data; KERNEL may be `all`
#[derive(clap::Args)]
pub struct Arguments {
    /// What the buffer of argument N, from 1, may hold: any, canonical, or a type and its bounds such as s32:-2^24:2^24
    /// [default: any, but a const buffer is as it is given]
    #[arg(long, value_name = "N=ELEMENTS", value_parser = assumption)]
    assume: Vec<(usize, Elements)>,
    #[command(flatten)]
    subject: subject::Options,
}

fn assumption(text: &str) -> Result<(usize, Elements), String> {
    let usage = "expected N=any, N=canonical or N=TYPE:LOW:HIGH, as in 2=s32:-2^24:2^24-1";
    let text = text.to_lowercase().replace(' ', "");
    let (number, what) = text.split_once('=').ok_or(usage)?;
    let elements = match Vec::from_iter(what.split(':'))[..] {
        ["any"] => Elements::ANY,
        ["canonical"] => Elements::CANONICAL,
        [ty, low, high] => {
            let is_integer = |ty: &Type| matches!((ty.class, ty.bits), (Class::Signed | Class::Unsigned, 32 | 64));
            let ty = Type::named(ty).filter(is_integer).ok_or("the type is u32, s32, u64 or s64")?;
            let (low, high) = crate::ptx::bound(low).zip(crate::ptx::bound(high)).ok_or(usage)?;
            if low > high || !Interval::new(low, high).is_within(Interval::of(ty)) {
                return Err(format!("{low} to {high} is no range of .{ty}"));
            }
            Elements { bits: ty.bits, range: Interval::new(low, high) }
        }
        _ => return Err(usage.into()),
    };
    Ok((number.parse::<usize>().ok().and_then(|own| own.checked_sub(1)).ok_or(usage)?, elements))
}

/// Rounded down, so that it promises no more than there is.
fn spare(bits: Option<f64>) -> String {
    bits.map_or(String::new(), |bits| format!("{:.2}", (100.0 * bits).floor() / 100.0))
}

/// The launches, and what each buffer was taken to hold.
fn premises(job: &Job, unknowns: &[Assumption]) -> Vec<String> {
    let sides = |sides: [u32; 3]| format!("{},{},{}", sides[0], sides[1], sides[2]).trim_end_matches(",1").to_owned();
    let launch = |pass: &LaunchSpec| {
        format!("{} with grid {} and block {}", pass.entry, sides(pass.geometry.grid), sides(pass.geometry.block))
    };
    let buffer = |(argument, buffer): (usize, usize)| {
        let holds = match unknowns.iter().rfind(|own| own.buffer == buffer) {
            None => "what it was given, and nothing else".to_owned(),
            Some(Assumption { bytes, elements, .. }) => {
                let what = match *elements {
                    Elements::ANY => "any values".to_owned(),
                    Elements::CANONICAL => "any canonical values".to_owned(),
                    Elements { bits, range } => format!("any {} in {range}", Type::for_range(range.low, bits)),
                };
                if bytes.end == u64::MAX { what } else { what + " for its factors" }
            }
        };
        format!("argument {} holds {holds}", argument + 1)
    };
    let buffers =
        (0..job.launches[0].parameters.len()).filter_map(|index| Some((index, job.launches[0].buffer_of(index)?)));
    job.launches.iter().map(launch).chain(buffers.map(buffer)).collect()
}

fn failure_text(Failure { message, site, trail, .. }: &Failure) -> String {
    let mut text = match site {
        Some((Line { place, text }, thread)) => format!("not proved: {place}: {thread}\n    {text}\n  {message}\n"),
        None => format!("not proved: {message}\n"),
    };
    if trail.len() > 1 {
        text += "  how the range grew:\n";
        for (Line { place, text: own }, range) in trail {
            text += &format!("    {:<22}{own:<38} {place}\n", format!("{range:#}"));
        }
    }
    text
}

fn tables(report: &Report) -> String {
    let mut text = String::new();
    if !report.stages.is_empty() {
        text += &format!("{:<14}{:<11}{:>13}  the worst range of each part\n", "stage", "form", "bits to spare");
        for stage @ Stage { name, form, parts } in &report.stages {
            let ranges = String::from_iter(parts.iter().map(|(range, _)| format!("  {:<18}", format!("{range:#}"))));
            text += &format!("{name:<13} {form:<10} {:>13}{}\n", spare(stage.spare_bits()), ranges.trim_end());
        }
        text += "\n";
    }
    if !report.functions.is_empty() {
        text += &format!("{:<25}{:>13}  obligations\n", "function", "bits to spare");
        for (name, &(count, bits)) in &report.functions {
            text += &format!("{name:<24} {:>13}  {count}\n", spare(bits));
        }
        text += "\n";
    }
    text
}

fn report_json(kernel: &str, report: &Report) -> Value {
    // A range may be wider than any number of JSON's.
    let range = |range: &Interval| json!([range.low.to_string(), range.high.to_string()]);
    let line = |Line { place, text }: &Line| {
        let mut json = place_json(place);
        json["instruction"] = json!(text);
        json
    };
    let step = |(own, reached): &(Line, Interval)| json!({"site": line(own), "range": range(reached)});
    let failure = |Failure { kind, message, site, trail }: &Failure| {
        json!({
            "kind": kind,
            "message": message,
            "site": site.as_ref().map(|(own, _)| line(own)),
            "block": site.as_ref().map(|(_, thread)| thread.block),
            "thread": site.as_ref().map(|(_, thread)| thread.index),
            "trail": Value::from_iter(trail.iter().map(step)),
        })
    };
    let stage = |stage @ Stage { name, form, parts }: &Stage| {
        let ranges = Value::from_iter(parts.iter().map(|(own, _)| range(own)));
        json!({"name": name, "form": form, "ranges": ranges, "spare_bits": stage.spare_bits()})
    };
    let function = |(name, (count, bits))| json!({"name": name, "obligations": count, "spare_bits": bits});
    json!({
        "kernel": kernel,
        "proved": report.failures.is_empty(),
        "obligations": report.obligations(),
        "stages": Value::from_iter(report.stages.iter().map(stage)),
        "functions": Value::from_iter(report.functions.iter().map(|(name, &own)| (name, own)).map(function)),
        "failures": Value::from_iter(report.failures.iter().map(failure)),
    })
}

fn verdict(name: &str, report: &Report) -> String {
    match report.obligations() {
        _ if !report.failures.is_empty() => format!("{name}: NOT PROVED\n"),
        1 => format!("{name}: proved, with 1 obligation\n"),
        count => format!("{name}: proved, with {count} obligations\n"),
    }
}

impl Arguments {
    /// The text, the JSON, and what was not proved.
    fn one(&self, backend: &backend::Options) -> Result<(String, Value, Vec<String>)> {
        let emulator = backend.emulator_for_tools();
        let subject::Subject { job, built_in, .. } =
            self.subject.load(&backend.modules()?, &emulator, |items| items.few)?;
        let constants = built_in.map(|(kernel, input)| kernel.unknown_constants(emulator.limits(), &input));
        let mut unknowns = Assumption::defaults(&job, constants.unwrap_or_default());
        for &(argument, elements) in &self.assume {
            let (number, count) = (argument + 1, job.launches[0].parameters.len());
            let refusal = || {
                Error::Input(format!("--assume: argument {number} is not a buffer; {} has {count} arguments", job.name))
            };
            unknowns.push(Assumption::whole(job.launches[0].buffer_of(argument).ok_or_else(refusal)?, elements));
        }
        let (report, premises) = (prove(emulator, &job, &unknowns)?, premises(&job, &unknowns));

        let mut json = report_json(&self.subject.kernel, &report);
        json["premises"] = json!(premises);
        let failures = String::from_iter(report.failures.iter().map(|own| failure_text(own) + "\n"));
        let text =
            format!("{}{failures}{}  {}\n", self::tables(&report), verdict(&job.name, &report), premises.join("\n  "));
        Ok((text, json, Vec::from_iter((!report.failures.is_empty()).then_some(job.name))))
    }

    fn all(&self, backend: &backend::Options) -> Result<(String, Value, Vec<String>)> {
        if !self.subject.is_bare() || !self.assume.is_empty() {
            return Err(Error::Input(
                "`all` brings its own launches, and of the options for a kernel takes only --replace".into(),
            ));
        }
        let reports = prove_all(&backend.modules()?)?;
        let text = reports
            .iter()
            .map(|(name, own)| verdict(name, own) + &String::from_iter(own.failures.iter().map(failure_text)));
        let kernels = Value::from_iter(reports.iter().map(|(name, report)| report_json(name, report)));
        let failed = Vec::from_iter(reports.iter().filter(|own| !own.1.failures.is_empty()).map(|own| own.0.clone()));
        let text = text.chain(skipped().map(|(name, reason)| format!("{name}: left out, as {reason}\n")));
        let left_out = Value::from_iter(skipped().map(|(name, reason)| json!({"kernel": name, "reason": reason})));
        Ok((text.collect(), json!({"proved": failed.is_empty(), "kernels": kernels, "left_out": left_out}), failed))
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let output = options.open()?;
        backend.only_emulator("`gptx bounds`")?;
        let (text, json, failed) =
            if self.subject.kernel.eq_ignore_ascii_case("all") { self.all(backend)? } else { self.one(backend)? };
        options.report(&output, &text, &json)?;
        match &failed[..] {
            [] => Ok(()),
            [name] => Err(Error::Check(format!("{name} is not proved"))),
            names => Err(Error::Check(format!("{} kernels and shapes are not proved", names.len()))),
        }
    }
}
