//! `gptx bounds`: the arguments and the reports of the range prover.

use super::run::place_json;
use super::subject::{self, Subject};
use super::table::{Cell, Table};
use super::{backend, output};
use crate::device::{Backend, LaunchSpec};
use crate::emu::spelling::spelled;
use crate::error::{Error, Result};
use crate::lab::bounds::{
    Assumption, Elements, Failure, Interval, Line, Misfit, Policy, Report, Stage, prove, prove_all, skipped,
};
use crate::lab::catalog::{Job, Symbol};
use crate::ptx::ast::{Class, Type};
use serde_json::{Value, json};

/// The `--assume` option, which `gptx prove` shares.
#[derive(clap::Args)]
#[group(skip)]
pub struct Assumed {
    /// What the buffer of argument N (counted from 1), or a job's buffer with the name N, may hold: any, canonical,
    /// TYPE:LOW:HIGH as in s32:-2^24:2^24, or counter for an atomic work counter [default: any, but a const buffer
    /// keeps its actual contents]
    #[arg(long, value_name = "N=ELEMENTS", value_parser = assumption)]
    assume: Vec<(String, Option<Elements>)>,
}

impl Assumed {
    pub fn is_empty(&self) -> bool {
        self.assume.is_empty()
    }

    /// The index of each buffer that is named, with its elements. A work counter has none.
    pub fn resolve(&self, job: &Job) -> Result<Vec<(usize, Option<Elements>)>> {
        let resolve = |(name, elements): &(String, _)| job.buffer_named(name).map(|buffer| (buffer, *elements));
        self.assume
            .iter()
            .map(resolve)
            .collect::<Result<_, _>>()
            .map_err(|reason| Error::Input(format!("--assume: {reason}")))
    }
}

/// Prove that no arithmetic in a kernel overflows by accident, for any input; KERNEL may be `all`
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assumed: Assumed,
    /// Accept arithmetic without a mark if it fits, and list every instruction that may wrap
    #[arg(long)]
    unmarked: bool,
    #[command(flatten)]
    subject: subject::Options,
}

/// Parses the value of `--assume` into the name or number of a buffer, and its elements. A work counter has none.
fn assumption(text: &str) -> Result<(String, Option<Elements>), String> {
    let usage = "expected N=any, N=canonical, N=counter or N=TYPE:LOW:HIGH, as in 2=s32:-2^24:2^24-1";
    let (buffer, what) = text.rsplit_once('=').ok_or(usage)?;
    let (buffer, what) = (buffer.trim(), what.to_lowercase().replace(' ', ""));
    let elements = match Vec::from_iter(what.split(':'))[..] {
        ["any"] => Some(Elements::ANY),
        ["canonical"] => Some(Elements::CANONICAL),
        ["counter"] => None,
        [ty, low, high] => {
            let is_integer = |ty: &Type| matches!((ty.class, ty.bits), (Class::Signed | Class::Unsigned, 32 | 64));
            let ty = Type::named(ty).filter(is_integer).ok_or("the type is u32, s32, u64 or s64")?;
            let (low, high) = crate::ptx::bound(low).zip(crate::ptx::bound(high)).ok_or(usage)?;
            if low > high || !Interval::new(low, high).is_within(Interval::of(ty)) {
                return Err(format!("{low} to {high} is no range of .{ty}"));
            }
            Some(Elements { bits: ty.bits, range: Interval::new(low, high) })
        }
        _ => return Err(usage.into()),
    };
    if matches!(buffer, "" | "0") { Err(usage.into()) } else { Ok((buffer.to_owned(), elements)) }
}

/// One line for each launch that was proved, and one for what each buffer and symbol was assumed to hold.
pub fn premises(job: &Job, assumptions: &[Assumption], counters: &[usize]) -> Vec<String> {
    let sides = |sides: [u32; 3]| format!("{},{},{}", sides[0], sides[1], sides[2]).trim_end_matches(",1").to_owned();
    let launch = |LaunchSpec { entry, geometry, .. }: &LaunchSpec| {
        format!("{} with grid {} and block {}", spelled(entry), sides(geometry.grid), sides(geometry.block))
    };
    let buffer = |(label, buffer): (String, usize)| {
        let holds = match assumptions.iter().rfind(|assumption| assumption.buffer == buffer) {
            None if counters.contains(&buffer) => "a work counter, whose order is trusted not to matter".to_owned(),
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
        format!("{label} holds {holds}")
    };
    let symbol =
        |symbol: &Symbol| format!("symbol {} holds what it was given, and nothing else", spelled(&symbol.name));
    let buffers = job.labelled_buffers().into_iter().map(buffer);
    job.launches.iter().map(launch).chain(buffers).chain(job.setup.symbols.iter().map(symbol)).collect()
}

/// The bits to spare, rounded down so that the table never promises more than there is.
fn spare_cell(bits: Option<f64>) -> Cell {
    Cell::number("bits to spare", bits.map_or(String::new(), |bits| format!("{:.2}", (100.0 * bits).floor() / 100.0)))
}

/// The two ends as strings, because they may be too large for a JSON number.
fn range_json(range: &Interval) -> Value {
    json!([range.low.to_string(), range.high.to_string()])
}

pub fn line_json(Line { place, text }: &Line) -> Value {
    let mut json = place_json(place);
    json["instruction"] = json!(text);
    json
}

fn stage_table(report: &Report) -> Table {
    let row = |stage @ Stage { name, form, parts }: &Stage| {
        let ranges = String::from_iter(parts.iter().map(|(range, _)| format!("{:<18}  ", format!("{range:#}"))));
        [
            Cell::text("stage", name).json("name", name),
            Cell::text("form", form).json("form", form),
            Cell::hidden("ranges", Value::from_iter(parts.iter().map(|(range, _)| range_json(range)))),
            spare_cell(stage.spare_bits()).json("spare_bits", stage.spare_bits()),
            Cell::text("the worst range of each part", ranges),
        ]
    };
    report.stages.iter().map(row).collect()
}

fn function_table(report: &Report) -> Table {
    let rows = report.functions.iter().map(|(name, &(count, bits))| {
        let obligations = Cell::number("obligations", count).json("obligations", count);
        [
            Cell::text("function", spelled(name)).json("name", name),
            obligations,
            spare_cell(bits).json("spare_bits", bits),
        ]
    });
    rows.collect()
}

/// The instructions through which a failing value's range grew.
fn trail_table(trail: &[(Line, Interval)]) -> Table {
    let row = |(line, range): &(Line, Interval)| {
        [
            Cell::hidden("site", line_json(line)),
            Cell::text("range", format!("{range:#}")).json("range", range_json(range)),
            Cell::text("instruction", &line.text),
            Cell::text("place", &line.place),
        ]
    };
    trail.iter().map(row).collect()
}

fn failure_text(Failure { message, site, trail, linked_lines, .. }: &Failure) -> String {
    let mut text = match site {
        Some((Line { place, text }, thread)) => format!("not proved: {place}: {thread}\n    {text}\n  {message}\n"),
        None => format!("not proved: {message}\n"),
    };
    if linked_lines.len() > 1 {
        text += &format!("  {} instructions from this line fail in this way\n", linked_lines.len());
    }
    if trail.len() > 1 {
        text += "  how the range grew:\n";
        text.extend(trail_table(trail).text().lines().map(|line| format!("    {line}\n")));
    }
    text
}

fn report_json(kernel: &str, report: &Report) -> Value {
    let failure = |Failure { kind, message, site, trail, misfit, linked_lines, .. }: &Failure| {
        json!({
            "kind": kind,
            "message": message,
            "site": site.as_ref().map(|(line, _)| line_json(line)),
            "block": site.as_ref().map(|(_, thread)| thread.block),
            "thread": site.as_ref().map(|(_, thread)| thread.index),
            "trail": trail_table(trail).json(),
            "range": misfit.and_then(Misfit::known_range).as_ref().map(range_json),
            "type": misfit.map(|misfit| misfit.ty.to_string()),
            "type_range": misfit.map(|misfit| range_json(&Interval::of(misfit.ty))),
            "linked_lines": linked_lines,
        })
    };
    let other_reading = |(line, ty): &(Line, Type)| json!({"site": line_json(line), "type": ty.to_string()});
    json!({
        "kernel": kernel,
        "proved": report.failures.is_empty(),
        "obligations": report.obligations(),
        "stages": stage_table(report).json(),
        "functions": function_table(report).json(),
        "failures": Value::from_iter(report.failures.iter().map(failure)),
        "complete": !report.is_cut_short,
        "other_readings": Value::from_iter(report.other_readings.iter().map(other_reading)),
    })
}

fn verdict(name: &str, report: &Report, policy: Policy) -> String {
    let (count, places) =
        (report.obligations(), report.failures.iter().filter(|failure| failure.misfit.is_some()).count());
    let wraps = format!("{places} {} may wrap", if places == 1 { "place" } else { "places" });
    match (report.failures.is_empty(), policy) {
        (true, _) if count == 1 => format!("{name}: proved, with 1 obligation\n"),
        (true, _) => format!("{name}: proved, with {count} obligations\n"),
        (false, Policy::Unmarked) if report.is_cut_short => {
            format!("{name}: NOT PROVED: the proof stopped early, and the rest is not checked; until then, {wraps}\n")
        }
        (false, Policy::Unmarked) if places > 0 => format!("{name}: NOT PROVED: {wraps}\n"),
        (false, _) => format!("{name}: NOT PROVED\n"),
    }
}

/// The lines that say what a proof left out, and what it took for granted.
fn caveats(report: &Report, policy: Policy) -> String {
    let more = |count: usize, start: &str| {
        if count > 1 { format!(", {start} on {} more lines", count - 1) } else { String::new() }
    };
    let mut text = String::new();
    if let Some(first) = report.unreached.first() {
        let (what, rest) =
            if policy == Policy::Marks { ("mark", "nor those") } else { ("arithmetic or mark", "nor that") };
        let others = more(report.unreached.len(), rest);
        text += &format!("not checked: no thread of this launch reaches the {what} at {first}{others}\n");
    }
    if let Some((Line { place, text: instruction }, ty)) = report.other_readings.first() {
        let others = more(report.other_readings.len(), "and a sign was chosen likewise");
        let meaning = if ty.class == Class::Signed { "may be negative, and " } else { "" };
        text += &format!("note: `{instruction}` at {place} {meaning}fits only as .{ty}{others}\n");
    }
    text
}

impl Arguments {
    fn policy(&self) -> Policy {
        if self.unmarked { Policy::Unmarked } else { Policy::Marks }
    }

    /// What to try next, if the failures suggest an option that was not given.
    fn advice(&self, report: &Report) -> &'static str {
        let has = |kind| report.failures.iter().any(|failure| failure.kind == kind);
        if has("unmarked") {
            "To check the arithmetic without marking it, add --unmarked.\n"
        } else if has("overflow") && self.unmarked && self.assumed.is_empty() {
            "The inputs may hold any bits here. If they are limbs, give their range, as in --assume 1=u32:0:2^26.\n"
        } else {
            ""
        }
    }

    /// Proves one kernel. Returns the report as text and as JSON, and the kernel's name if it was not proved.
    fn one(&self, backend: &backend::Options) -> Result<(String, Value, Vec<String>)> {
        let emulator = backend.emulator_for_tools();
        let Subject { job, built_in, .. } = self.subject.load(&backend.modules()?, &emulator, |items| items.few)?;
        // The only atomics in a built-in kernel are its work counters.
        let trusted = 0..if built_in.is_some() { job.buffers.len() } else { 0 };
        let constants = built_in.map(|(kernel, input)| kernel.unknown_constants(emulator.limits(), &input));
        let assumed = self.assumed.resolve(&job)?;
        let assumptions = Assumption::for_job(&job, constants.unwrap_or_default(), &assumed);
        let counters =
            Vec::from_iter(assumed.iter().filter(|(_, elements)| elements.is_none()).map(|&(buffer, _)| buffer));
        let report = prove(emulator, &job, &assumptions, trusted.chain(counters.iter().copied()), self.policy())?;
        let premises = premises(&job, &assumptions, &counters);

        let mut json = report_json(&self.subject.kernel, &report);
        json["premises"] = json!(premises);
        let unreached = report.unreached.iter().map(|line| json!({"file": *line.file, "line": line.line}));
        json["unreached"] = Value::from_iter(unreached);
        let mut sections =
            vec![stage_table(&report).text(), function_table(&report).text(), caveats(&report, self.policy())];
        sections.extend(report.failures.iter().map(failure_text));
        sections.push(self.advice(&report).to_owned());
        sections.retain(|section| !section.is_empty());
        sections.push(format!("{}  {}\n", verdict(&job.name, &report, self.policy()), premises.join("\n  ")));
        Ok((sections.join("\n"), json, Vec::from_iter((!report.failures.is_empty()).then_some(job.name))))
    }

    /// Proves everything that ships. Returns the report as text and as JSON, and the names of what was not proved.
    fn all(&self, backend: &backend::Options) -> Result<(String, Value, Vec<String>)> {
        if !self.subject.is_bare() || !self.assumed.is_empty() {
            let message = "`all` brings its own launches; the only kernel option that it accepts is --replace";
            return Err(Error::Input(message.into()));
        }
        let (mut text, mut kernels, mut failed) = (String::new(), Vec::new(), Vec::new());
        for (name, report) in prove_all(&backend.modules()?, self.policy())? {
            text += &verdict(&name, &report, self.policy());
            text.extend(report.failures.iter().map(failure_text));
            kernels.push(report_json(&name, &report));
            failed.extend((!report.failures.is_empty()).then_some(name));
        }
        text.extend(skipped().map(|(name, reason)| format!("{name}: left out, because {reason}\n")));
        let left_out = Value::from_iter(skipped().map(|(name, reason)| json!({"kernel": name, "reason": reason})));
        Ok((text, json!({"proved": failed.is_empty(), "kernels": kernels, "left_out": left_out}), failed))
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
