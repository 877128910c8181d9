//! The ranking of a sweep, as text and as JSON.

use super::Variant;
use crate::cli::run::list_findings;
use crate::cli::table::{Cell, Table};
use crate::error::{Error, Result};
use crate::lab::bench::timing::Times;
use crate::lab::compare::{Expected, SAMPLE_BLOCKS, Score, Trial};
use crate::lab::prove::Verdict;
use serde_json::{Map, Value, json};

/// What became of one variant.
pub struct Outcome<'a> {
    pub variant: &'a Variant,
    pub trial: Trial,
    pub error: Option<Error>,
}

impl Outcome<'_> {
    fn status(&self) -> &'static str {
        match (&self.error, &self.trial.sanitizer) {
            (None, _) => "correct",
            (Some(Error::Check(_)), Some(report)) if !report.findings.is_empty() => "findings",
            (Some(Error::Check(_)), _) => "wrong",
            _ => "failed",
        }
    }

    /// The sanitizer's findings and warnings, and the error. They are also added to `json`.
    fn details(&self, json: &mut Value) -> String {
        json["error"] = json!(self.error.as_ref().map(Error::to_string));
        let findings = self.trial.sanitizer.as_ref().map(|report| list_findings(report, json));
        findings.into_iter().chain(self.error.iter().map(|error| format!("{error}\n"))).collect()
    }
}

pub struct Report<'a> {
    /// The correct variants, fastest first, and then the others.
    outcomes: Vec<Outcome<'a>>,
    /// The name of the variant that the outputs were compared with, and its number of outputs.
    baseline: Option<(String, usize)>,
    gpu: Option<String>,
    rates: String,
    /// Whether the times are from launches back to back. They are only if every variant has such a time.
    is_back_to_back: bool,
}

impl<'a> Report<'a> {
    pub fn new(outcomes: Vec<Outcome<'a>>, baseline: Option<&Expected>, gpu: Option<String>, rates: String) -> Self {
        let mut scores = outcomes.iter().filter_map(|outcome| outcome.trial.score.as_ref());
        let is_back_to_back = scores.all(|score| matches!(score, Score::Measured { back_to_back: Some(_), .. }));
        let baseline = baseline.map(|baseline| (baseline.source.clone(), baseline.outputs.len()));
        let mut report = Self { outcomes: Vec::new(), baseline, gpu, rates, is_back_to_back };
        // Variants with the same bottleneck often have the same predicted time, and then the other limit decides.
        let key = |outcome: &Outcome| match &outcome.trial.score {
            Some(Score::Predicted(total)) => (total.seconds, total.compute_seconds + total.data_seconds),
            _ => (report.seconds(outcome).unwrap_or(f64::INFINITY), 0.0),
        };
        let mut outcomes = outcomes;
        outcomes.sort_by(|one, other| key(one).partial_cmp(&key(other)).unwrap_or(std::cmp::Ordering::Equal));
        report.outcomes = outcomes;
        report
    }

    fn times(&self, outcome: &Outcome) -> Option<Times> {
        let Some(Score::Measured { alone, back_to_back }) = outcome.trial.score else { return None };
        back_to_back.filter(|_| self.is_back_to_back).or(Some(alone))
    }

    fn seconds(&self, outcome: &Outcome) -> Option<f64> {
        match &outcome.trial.score {
            Some(Score::Predicted(total)) => Some(total.seconds),
            _ => self.times(outcome).map(|times| times.median),
        }
    }

    fn row(&self, index: usize, outcome: &Outcome) -> Vec<Cell> {
        let Outcome { variant, trial, .. } = outcome;
        let figure = |heading: &str, value: Option<f64>, digits: usize| {
            Cell::number(heading, value.map_or("-".to_owned(), |value| format!("{value:.digits$}")))
        };
        let seconds = self.seconds(outcome);
        let rank = seconds.map(|_| index + 1);
        let ratio = seconds.zip(self.seconds(&self.outcomes[0])).map(|(own, best)| own / best);
        let launch = match &trial.launches[..] {
            [] => "-".to_owned(),
            [only] => format!("{} x {}", only.blocks(), only.threads()),
            several => format!("{} launches", several.len()),
        };
        let launches =
            trial.launches.iter().map(|at| json!({"grid": at.grid, "block": at.block, "shared": at.shared_bytes}));
        let macros = Map::from_iter(variant.macros.iter().map(|(name, value)| (name.clone(), json!(value))));
        let mut details = json!({"findings": [], "warnings": []});
        outcome.details(&mut details);
        let mut cells = vec![
            figure("rank", rank.map(|rank| rank as f64), 0).json("rank", rank),
            Cell::text("variant", variant.name.replace(char::is_control, " ")).json("name", &variant.name),
            Cell::hidden("defines", macros),
            Cell::text("result", outcome.status()).json("status", outcome.status()).json_fields(details),
            Cell::text("launch", launch).json("launches", Value::from_iter(launches)).json("sampled", trial.is_sampled),
            Cell::hidden("registers", trial.resources.map(|ptxas| ptxas.registers)),
            Cell::hidden("spill_store_bytes", trial.resources.map(|ptxas| ptxas.spill_store_bytes)),
            Cell::hidden("seconds", seconds),
        ];
        let proofs = Value::from_iter(
            trial.proofs.iter().map(|proof| json!({"name": proof.name, "verdict": proof.verdict.name()})),
        );
        cells.push(Cell::hidden("proofs", proofs));
        if self.outcomes.iter().any(|outcome| !outcome.trial.proofs.is_empty()) {
            let worst = trial.proofs.iter().map(|proof| proof.verdict).max();
            cells.push(Cell::text("replaced\nprimitives", worst.map_or("-", Verdict::name)));
        }
        if self.outcomes.iter().any(|outcome| outcome.trial.resources.is_some()) {
            cells.push(figure("registers", trial.resources.map(|ptxas| ptxas.registers as f64), 0));
            cells.push(figure("bytes\nspilled", trial.resources.map(|ptxas| ptxas.spill_store_bytes as f64), 0));
        }
        let (microseconds, ratio) =
            (seconds.map(|seconds| 1e6 * seconds), figure("ratio", ratio, 3).json("ratio", ratio));
        let total = if let Some(Score::Predicted(total)) = &trial.score { Some(total) } else { None };
        let times = self.times(outcome);
        cells.push(Cell::hidden("prediction", total).json("measured", times));
        cells.extend(match self.gpu {
            Some(_) => vec![
                figure("measured\ntime, us", microseconds, 2),
                ratio,
                figure("spread, %", times.map(|times| times.spread()), 1),
            ],
            None => vec![
                figure("PTX per\nelement", total.map(|total| total.ptx_per_element), 1),
                figure("bank\nconflicts", total.map(|total| total.bank_conflicts as f64), 0),
                figure("predicted\ntime, us", microseconds, 2),
                ratio,
                Cell::text("bottleneck", total.map_or("-", |total| &total.bottleneck)),
            ],
        });
        cells
    }

    fn table(&self) -> Table {
        self.outcomes.iter().enumerate().map(|(index, outcome)| self.row(index, outcome)).collect()
    }

    /// A paragraph for each variant that has an error or a warning. Variants that have the same ones share it.
    pub fn details(&self) -> String {
        let mut paragraphs = Vec::<(Vec<&str>, String)>::new();
        for outcome in &self.outcomes {
            let details = outcome.details(&mut json!({}));
            match paragraphs.iter_mut().find(|(_, earlier)| *earlier == details) {
                Some((names, _)) => names.push(&outcome.variant.name),
                None if details.is_empty() => {}
                None => paragraphs.push((vec![&outcome.variant.name], details)),
            }
        }
        let indented =
            |text: &str| String::from_iter(text.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n"));
        paragraphs.iter().map(|(names, details)| format!("\n{}:\n{}", names.join("; "), indented(details))).collect()
    }

    pub fn text(&self) -> String {
        let mut notes = vec![match &self.baseline {
            _ if self.failures() == self.outcomes.len() => "No variant passes the checks.".to_owned(),
            Some((_, 0)) => "A correct variant passes the sanitizer. There is no output buffer to compare.".to_owned(),
            Some((name, _)) => format!("A correct variant passes the sanitizer, and has the outputs of {name}."),
            None => "A correct variant passes the sanitizer, and has the output of the reference.".to_owned(),
        }];
        if self.outcomes.iter().any(|outcome| outcome.trial.is_sampled) {
            let sample =
                format!("The sanitizer saw only a sample of about {SAMPLE_BLOCKS} blocks of each larger launch");
            notes.push(format!("{sample}; --backend emu checks them all."));
        }
        notes.push(match (&self.gpu, self.is_back_to_back) {
            (Some(gpu), true) => format!("The outputs and times are from {gpu}: the median of launches back to back."),
            (Some(gpu), false) => format!("The outputs and times are from {gpu}: the median of runs on fresh buffers."),
            (None, _) => format!("Nothing was timed, because that needs a GPU. The prediction uses {}.", self.rates),
        });
        format!("{}\n{}\n{}", self.table().text(), notes.join("\n"), self.details())
    }

    pub fn json(&self) -> Value {
        json!({
            "correct": self.failures() == 0,
            "ranked_by": if self.gpu.is_some() { "measurement" } else { "prediction" },
            "device": self.gpu,
            "back_to_back": self.gpu.as_ref().map(|_| self.is_back_to_back),
            "rates": self.gpu.is_none().then_some(&self.rates),
            "baseline": self.baseline.as_ref().map(|(name, _)| name),
            "variants": self.table().json(),
        })
    }

    fn failures(&self) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.error.is_some()).count()
    }

    /// Whether every variant was refused for its options or its files, so that there is nothing to rank.
    pub fn is_all_bad_input(&self) -> bool {
        self.outcomes.iter().all(|outcome| matches!(outcome.error, Some(Error::Input(_))))
    }

    /// Fails unless every variant is correct.
    pub fn verdict(&self) -> Result<()> {
        match (self.failures(), self.outcomes.len()) {
            (0, _) => Ok(()),
            (failures, all) => Err(Error::Check(format!("{failures} of {all} variants did not pass"))),
        }
    }
}
