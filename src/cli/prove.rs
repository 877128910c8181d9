//! `gptx prove`: the arguments and the reports of the proofs of values.

use super::bounds::{Assumed, line_json, premises};
use super::output::Output;
use super::run::place_json;
use super::selftest::replay_command;
use super::subject::{self, Subject};
use super::{backend, kernels, output, reference};
use crate::device::{Backend, Modules};
use crate::error::{Error, Result};
use crate::lab::catalog::{self, Role, words};
use crate::lab::diff::expected::{MarkedStages, Reference};
use crate::lab::prove::{
    self, Atom, LeftOver, Outcome, Settings, Site, Statement, TIME_LIMIT, Verdict, prove_built_in, prove_job,
    prove_primitive,
};
use crate::lab::selftest::Contract;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

/// Prove that a primitive or a kernel computes the right values, for every input; KERNEL may be a primitive, or `all`
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assumed: Assumed,
    /// Stop as undecided when one proof has taken this long [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Option<Duration>,
    /// If a kernel is refuted, write the input that refutes it to this file, as raw bytes
    #[arg(long, value_name = "FILE")]
    save_input: Option<PathBuf>,
    #[command(flatten)]
    reference: reference::Options,
    #[command(flatten)]
    subject: subject::Options,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "expected a number of seconds from 0 to 10000000".into())
}

/// The text that `gptx selftest --operands` takes.
fn operands(outcome: &Outcome) -> Option<String> {
    Some(Vec::from_iter(outcome.operands.as_ref()?.iter().map(i128::to_string)).join(","))
}

/// The verdict in one line, followed by its reasons.
pub fn outcome_text(outcome: &Outcome, backend: &backend::Options) -> String {
    let Outcome { name, verdict, reason, stage, site, left_over, log_chance, is_certain, .. } = outcome;
    if *verdict == Verdict::Proved {
        let chance = match log_chance.map(|bits| format!("but for a chance of 2^{}", bits.ceil())) {
            Some(chance) if *is_certain => format!(": the output for certain, and the stages {chance}"),
            Some(chance) => format!(", {chance}"),
            None => String::new(),
        };
        return format!("{name}: proved {reason}{chance}\n");
    }
    let mut lines = vec![reason.clone()];
    if let Some(operands) = operands(outcome) {
        lines.extend([
            format!("operands  {operands}"),
            format!("replay    {}", replay_command(backend, "emu", name, &operands)),
        ]);
    } else if *verdict == Verdict::Undecided {
        lines.extend(stage.iter().map(|stage| format!("stage      {stage}")));
        lines.extend(site.iter().map(|Site { place, thread }| {
            format!("at         {place}{}", thread.map_or(String::new(), |thread| format!(": {thread}")))
        }));
    }
    if let Some(LeftOver { term, atoms }) = left_over {
        lines.push(format!("left over  {term}"));
        for Atom { name, meaning, range, line } in atoms {
            let origin =
                line.as_ref().map_or(String::new(), |line| format!(", from `{}` at {}", line.text, line.place));
            lines.push(format!("  {name} in {range:#} is {meaning}{origin}"));
        }
    }
    format!("{name}: {}: {}\n", verdict.name().to_uppercase(), lines.join("\n").replace('\n', "\n  "))
}

pub fn outcome_json(outcome: &Outcome, backend: &backend::Options) -> Value {
    let Outcome { name, verdict, reason, stage, site, left_over, log_chance, is_certain, .. } = outcome;
    let atom = |Atom { name, meaning, range, line }: &Atom| {
        let range = [range.low, range.high].map(|end| end.to_string());
        json!({"name": name, "meaning": meaning, "range": range, "site": line.as_ref().map(line_json)})
    };
    let thread = site.as_ref().and_then(|site| site.thread);
    json!({
        "name": name,
        "verdict": verdict.name(),
        "reason": reason,
        "operands": operands(outcome),
        "replay": operands(outcome).map(|operands| replay_command(backend, "emu", name, &operands)),
        "stage": stage,
        "site": site.as_ref().map(|site| place_json(&site.place)),
        "block": thread.map(|thread| thread.block),
        "thread": thread.map(|thread| thread.index),
        "left_over": left_over.as_ref().map(|left| json!({"term": left.term, "atoms": Value::from_iter(left.atoms.iter().map(atom))})),
        "log2_chance": log_chance,
        "output_is_certain": is_certain,
        "seconds": outcome.time.as_secs_f64(),
    })
}

/// What one command has found.
#[derive(Default)]
struct Findings {
    outcomes: Vec<Outcome>,
    /// For one kernel, what its proof assumes.
    premises: Vec<String>,
    /// For `all`, what is not proved at all, and why.
    left_out: Vec<(String, &'static str)>,
}

impl Arguments {
    fn settings(&self, is_edited: bool) -> Settings {
        Settings { time_limit: self.time_limit.unwrap_or(TIME_LIMIT), is_edited }
    }

    /// Refuses the options that describe a kernel. `what` is the kind of thing that was named instead.
    fn require_bare(&self, what: &str) -> Result<()> {
        let is_bare = self.subject.is_bare()
            && self.assumed.is_empty()
            && !self.reference.is_given()
            && self.save_input.is_none();
        let refusal = || Error::Input(format!("{what} takes no options of a kernel, only --replace and --time-limit"));
        is_bare.then_some(()).ok_or_else(refusal)
    }

    fn kernel(&self, modules: &Modules, backend: &backend::Options) -> Result<Findings> {
        let (emulator, name) = (backend.emulator_for_tools(), &self.subject.kernel);
        self.reference.check()?;
        let items = match (!kernels::is_file(name)).then(|| catalog::find(name)).transpose() {
            Ok(kernel) => kernel.map_or(1, |kernel| kernel.value_proof().items()),
            Err(error) => {
                return Err(Error::Input(format!(
                    "{error}; or `all`; or a primitive: {}",
                    modules.primitives().join(", ")
                )));
            }
        };
        let Subject { mut job, built_in, .. } = self.subject.load(modules, &emulator, |_| items)?;
        let settings =
            self.settings(built_in.is_none() || self.subject.ptx.is_some() || !modules.replaced().is_empty());
        // Two built-in kernels use the same stage names for different values, so only their outputs are compared.
        let marked = if built_in.is_none() { MarkedStages::of(&job)? } else { MarkedStages::default() };
        let tables = built_in.as_ref().map(|(kernel, input)| kernel.unknown_constants(emulator.limits(), input));
        let mut companions = Vec::new();
        let (input, reference) = match (self.reference.resolve(&mut job, marked)?, built_in) {
            (Some(given), _) => given,
            (None, Some((kernel, _))) => {
                companions = kernel.companions();
                (job.first(Role::is_input).expect("a built-in kernel has an input"), Reference::Kernel(kernel, None))
            }
            (None, None) => {
                return Err(Error::Input("say what a kernel of your own should compute: give --reference".into()));
            }
        };
        let assumed = self.assumed.resolve(&job)?;
        let mut statement = Statement::new(&job, &reference, input, &assumed)?;
        let counters = statement.counters.clone();
        if let Some(tables) = tables {
            statement = statement.of_built_in(tables);
        }
        let mut outcomes = vec![prove_job(&emulator, &statement, settings)?];
        for companion in companions {
            if outcomes.iter().all(|outcome| outcome.verdict == Verdict::Proved) {
                outcomes.push(prove_built_in(&emulator, companion, job.module.clone(), settings)?);
            }
        }
        let is_loose = |input: &Vec<u8>| words(input).iter().any(|&word| word >= crate::field::P);
        if self.subject.ptx.is_none() && kernels::is_file(name) && assumed.is_empty() {
            let advice = "its input may hold any u64s here; if they are always below p, add --assume N=canonical";
            let may_help =
                outcomes[0].verdict == Verdict::Undecided || outcomes[0].input.as_ref().is_some_and(is_loose);
            may_help.then(|| note!("note: {advice}, where N is the input's number or name"));
        }
        let unknown = statement.assumptions.iter().filter(|assumption| statement.is_unknown(assumption.buffer));
        let premises = premises(&job, &Vec::from_iter(unknown.cloned()), &counters);
        Ok(Findings { outcomes, premises, ..Findings::default() })
    }

    fn findings(&self, backend: &backend::Options) -> Result<Findings> {
        let (modules, name) = (backend.modules()?, &self.subject.kernel);
        if name.eq_ignore_ascii_case("all") {
            self.require_bare("`all`")?;
            let outcomes = prove::prove_all(&modules, self.settings(!modules.replaced().is_empty()))?;
            Ok(Findings { outcomes, left_out: prove::left_out().collect(), ..Findings::default() })
        } else if modules.primitive(name).is_ok() {
            self.require_bare("a primitive")?;
            let outcome = prove_primitive(&Contract::find(&modules, name)?, &modules, self.settings(true).time_limit)?;
            Ok(Findings { outcomes: vec![outcome], ..Findings::default() })
        } else {
            self.kernel(&modules, backend)
        }
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, saved) = (options.open()?, self.save_input.as_deref().map(Output::to).transpose()?);
        backend.only_emulator("`gptx prove`")?;
        let Findings { outcomes, premises, left_out } = self.findings(backend)?;
        let mut text = String::from_iter(outcomes.iter().map(|outcome| outcome_text(outcome, backend)));
        text.extend(left_out.iter().map(|(name, reason)| format!("{name}: left out, because {reason}\n")));
        if !premises.is_empty() {
            text += &format!("\nThe premises for {}:\n  {}\n", outcomes[0].name, premises.join("\n  "));
        }

        // The top level describes the first of the worst results.
        let worst = outcomes.iter().rev().max_by_key(|outcome| outcome.verdict).expect("something was named");
        let mut json = outcome_json(worst, backend);
        if !left_out.is_empty() && worst.verdict == Verdict::Proved {
            json = json!({"name": "all", "verdict": worst.verdict.name()});
        }
        json["proofs"] = outcomes.iter().map(|outcome| outcome_json(outcome, backend)).collect();
        json["premises"] = json!(premises);
        json["left_out"] = left_out.iter().map(|(name, reason)| json!({"name": name, "reason": reason})).collect();
        options.report(&output, &text, &json)?;
        if let Some((file, input)) = saved.zip(worst.input.as_ref()) {
            file.write(|to| to.write_all(input))?;
        }
        match outcomes.iter().filter(|outcome| outcome.verdict != Verdict::Proved).count() {
            0 => Ok(()),
            1 => Err(Error::Check(format!("{} is {}", worst.name, worst.verdict.name()))),
            count => Err(Error::Check(format!("{count} of {} proofs have failed", outcomes.len()))),
        }
    }
}
