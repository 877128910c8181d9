//! `gptx bench all`.

mod changes;
mod figures;
mod markdown;
mod peers;
mod plots;

use crate::Device;
use crate::cli::backend::read_text;
use crate::cli::{devices, output};
use crate::error::{Error, Result};
use crate::lab::bench::Times;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// That of the JSON. A later release reads every earlier one.
const FORMAT: u32 = 1;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "For all")]
pub struct Options {
    /// Write NAME.md, NAME.json and the plots NAME-*.svg [default: gptx-bench]
    #[arg(long, value_name = "NAME")]
    report: Option<PathBuf>,
    /// Show what has moved beyond the noise since this report
    #[arg(long, value_name = "OLD.json")]
    compare: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Figure {
    section: String,
    name: String,
    /// What the rate counts.
    unit: String,
    #[serde(flatten)]
    times: Times,
    /// For each second of the median time.
    rate: f64,
    /// The name of a limit of the card, and the share of it that the work's least needs take.
    limit: Option<String>,
    share: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Results {
    format: u32,
    version: String,
    device: String,
    hardware: String,
    rows: Vec<Figure>,
}

impl Results {
    fn read(path: &Path) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::Input(format!("{} is not the JSON of `gptx bench all`: {cause}", path.display()))
        };
        let old: Self = serde_json::from_str(&read_text(path)?.text).map_err(|error| refuse(&error))?;
        let is_wrong = |own: &&Figure| {
            let Times { fastest, median, slowest, .. } = own.times;
            !(own.rate > 0.0 && 0.0 < fastest && fastest <= median && median <= slowest)
        };
        match old.rows.iter().find(is_wrong) {
            _ if old.format != FORMAT => {
                Err(refuse(&format!("its format is {}, and this release reads {FORMAT}", old.format)))
            }
            Some(row) => {
                Err(refuse(&format!("the rate and the times of {:?} are not positive and in order", row.name)))
            }
            None => Ok(old),
        }
    }
}

impl Options {
    /// The name of one of the report's files. NAME may be given as that of its Markdown or its JSON.
    fn path(&self, ending: &str) -> PathBuf {
        let name = self.report.clone().unwrap_or("gptx-bench".into());
        let is_whole =
            name.extension().is_some_and(|own| own.eq_ignore_ascii_case("md") || own.eq_ignore_ascii_case("json"));
        let mut path = if is_whole { name.with_extension("") } else { name }.into_os_string();
        path.push(ending);
        path.into()
    }

    pub fn run(&self, devices: &[Device], is_quick: bool, options: &output::Options) -> Result<()> {
        let [device] = devices else { return Err(Error::Input("`gptx bench all` measures one device".into())) };
        if self
            .report
            .as_ref()
            .is_some_and(|name| name.is_dir() || name.to_string_lossy().ends_with(std::path::is_separator))
        {
            return Err(Error::Input(
                "--report takes the start of the files' names, such as FOLDER/h100, and not a folder".into(),
            ));
        }
        let (output, old) = (options.open()?, self.compare.as_deref().map(Results::read).transpose()?);
        let paths =
            [".md", ".json"].into_iter().chain(plots::ENDINGS).map(|ending| self.path(ending)).collect::<Vec<_>>();
        let files = paths.iter().map(|path| output::Output::to(path)).collect::<Result<Vec<_>>>()?;

        let (version, hardware) = (env!("CARGO_PKG_VERSION").to_owned(), devices::hardware(device));
        let results = Results {
            format: FORMAT,
            version,
            device: device.name(),
            hardware,
            rows: figures::measure(device, is_quick)?,
        };
        let changes = old.map(|old| changes::Changes::between(&old, &results));
        let mut json = serde_json::json!(results);
        json["changes"] = serde_json::json!(changes);
        let pictures = plots::draw(&results)?;
        let links =
            Vec::from_iter(paths[2..].iter().zip(&pictures).map(|(path, own)| own.as_ref().and(path.file_name())));
        let text = markdown::write(&results, &links, changes.as_ref());

        let contents = [Some(text.clone()), Some(format!("{json:#}\n"))].into_iter().chain(pictures);
        for ((file, path), content) in files.iter().zip(&paths).zip(contents) {
            let Some(content) = content else { continue };
            file.write(|to| to.write_all(content.as_bytes()))?;
            note!("wrote {}", path.display());
        }
        options.report(&output, &changes.map_or(text, |changes| markdown::changes(&changes)), &json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As users have stored it. This text stays as it is when the format moves on.
    const FORMAT_1: &str = r#"{"format": 1, "version": "0.1.0", "device": "card", "hardware": "card, host", "rows": [
        {"section": "NTT-1024", "name": "tester 3072 100", "unit": "NTTs", "seconds": 0.5, "fastest_seconds": 0.25,
         "slowest_seconds": 2.0, "rate": 614400.0, "limit": "L2", "share": 0.75}], "changes": null}"#;

    #[test]
    fn a_stored_report_is_read_whole() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, FORMAT_1).unwrap();
        let mut read = serde_json::json!(Results::read(file.path()).unwrap());
        read["changes"] = serde_json::Value::Null;
        assert_eq!(read, FORMAT_1.parse::<serde_json::Value>().unwrap());
    }

    #[test]
    fn the_manual_has_the_report_of_its_own_json() {
        let results = Results::read(Path::new("docs/performance.json")).unwrap();
        let names = plots::ENDINGS.map(|ending| format!("performance{ending}"));
        let links = Vec::from_iter(names.iter().map(|name| Some(name.as_ref())));
        assert_eq!(markdown::write(&results, &links, None), std::fs::read_to_string("docs/performance.md").unwrap());
    }
}
