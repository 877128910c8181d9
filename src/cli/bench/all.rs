//! `gptx bench all`: its options, and the files that it writes.

use super::{markdown, plots};
use crate::Device;
use crate::cli::backend::read_text;
use crate::cli::devices::hardware;
use crate::cli::output::{self, Output};
use crate::error::{Error, Result};
use crate::lab::bench::report::{self, Changes, Report};
use serde_json::json;
use std::collections::HashMap;
use std::path::{Path, PathBuf, is_separator};

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "For all")]
pub struct Options {
    /// Write NAME.md, NAME.json and the plots NAME-*.svg [default: gptx-bench]
    #[arg(long, value_name = "NAME")]
    report: Option<PathBuf>,
    /// Show the figures that differ from this earlier report by more than the noise
    #[arg(long, value_name = "OLD.json")]
    compare: Option<PathBuf>,
}

fn read_report(path: &Path) -> Result<Report> {
    Report::read(&read_text(path)?.text)
        .map_err(|cause| Error::Input(format!("{} is not the JSON of `gptx bench all`: {cause}", path.display())))
}

/// The path of one of the report's files. `name` may already end in `.md` or `.json`.
fn path_of(name: &Path, ending: &str) -> PathBuf {
    let has_ending =
        name.extension().is_some_and(|end| end.eq_ignore_ascii_case("md") || end.eq_ignore_ascii_case("json"));
    let mut path = if has_ending { name.with_extension("") } else { name.to_owned() }.into_os_string();
    path.push(ending);
    path.into()
}

/// The ending and the contents of each file that is made from a report: the Markdown first, and then the plots.
fn render(name: &Path, report: &Report, changes: Option<&Changes>) -> Result<Vec<(&'static str, String)>> {
    let file_name = |ending: &str| path_of(name, ending).file_name().unwrap_or_default().to_owned();
    Ok([vec![(".md", markdown::report(report, changes, file_name))], plots::draw(report)?].concat())
}

impl Options {
    pub fn run(&self, devices: &[Device], is_quick: bool, options: &output::Options, output: &Output) -> Result<()> {
        let [device] = devices else { return Err(Error::Input("`gptx bench all` measures one device".into())) };
        let name = self.report.as_deref().unwrap_or(Path::new("gptx-bench"));
        if self.report.is_some() && (name.is_dir() || name.to_string_lossy().ends_with(is_separator)) {
            return Err(Error::Input("--report takes a file prefix, such as FOLDER/h100, not a folder".into()));
        }
        let old = self.compare.as_deref().map(read_report).transpose()?;
        // Refuse a file that cannot be written now, not after a minute of measuring.
        let endings = [".md", ".json", plots::LIMITS, plots::SIZES, plots::FORMS];
        let open = |ending| Ok((ending, Output::to(&path_of(name, ending))?));
        let outputs = endings.into_iter().map(open).collect::<Result<HashMap<_, _>>>()?;

        let figures = report::measure(device, is_quick, |section| note!("timing: {section}"))?;
        let report = Report::new(device.name(), hardware(device), figures);
        let changes = old.map(|old| Changes::between(&old, &report));
        let mut json = json!(report);
        json["changes"] = json!(changes);
        let mut files = render(name, &report, changes.as_ref())?;
        files.insert(1, (".json", format!("{json:#}\n")));
        for (ending, contents) in &files {
            outputs[ending].write(|to| to.write_all(contents.as_bytes()))?;
            note!("wrote {}", path_of(name, ending).display());
        }
        let text = changes.as_ref().map_or_else(|| files[0].1.clone(), markdown::changes);
        options.report(output, &text, &json)
    }
}

/// After a change to the report's layout, run this test with `UPDATE_DOCS=1` to rewrite the page and its plots.
#[test]
fn the_manual_has_the_report_and_the_plots_of_its_json() {
    let name = Path::new("docs/performance.json");
    for (ending, contents) in render(name, &read_report(name).unwrap(), None).unwrap() {
        let path = path_of(name, ending);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &contents).unwrap();
        }
        assert!(contents == std::fs::read_to_string(&path).unwrap(), "{path:?} is stale: rerun with UPDATE_DOCS=1");
    }
}
