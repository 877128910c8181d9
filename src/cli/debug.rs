//! `gptx debug`: the debugger's interactive prompt, and its scripts.

use super::backend::{self, read_text};
use super::output::{self, Output};
use super::subject;
use super::terminal::{PROMPT, interact};
use crate::emu::Options;
use crate::error::{Error, Result};
use crate::lab::catalog::Runner;
use crate::lab::debug::Session;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

/// Step through a kernel on the emulator, with commands like gdb's
#[derive(clap::Args)]
pub struct Arguments {
    /// Run the commands in FILE, or in standard input if FILE is -, and exit
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Which launch to step through, if the kernel needs several, as a Merkle tree does
    #[arg(long, value_name = "N", default_value_t = 1)]
    launch: usize,
    #[command(flatten)]
    subject: subject::Options,
}

/// Runs a script until it ends or a command fails, and writes a transcript of the commands and their replies.
fn run_script(session: &mut Session, path: &Path, options: &output::Options, output: &Output) -> Result<()> {
    let script = read_text(path)?;
    let (mut text, mut replies, mut outcome) = (session.greeting(), Vec::new(), Ok(()));
    let lines = (1..).zip(script.text.lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        text += &format!("{PROMPT}{line}\n");
        match session.execute(line) {
            Ok(Some(reply)) => {
                text += &reply;
                replies.push(serde_json::json!({"command": line, "reply": reply}));
            }
            Ok(None) => break,
            Err(reason) => {
                outcome = Err(Error::Input(format!("{}:{number}: {reason}", script.name)));
                break;
            }
        }
    }
    options.report(output, &text, &serde_json::json!({"commands": replies})).and(outcome)
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let piped = (!std::io::stdin().is_terminal()).then_some(Path::new("-"));
        let script = self.script.as_deref().or(piped);
        if script.is_none() && (options.json || options.path().is_some()) {
            return Err(Error::Input("--json and -o write the transcript of a script, so they need --script".into()));
        }
        let (output, modules) = (options.open()?, backend.modules()?);
        backend.only_emulator("`gptx debug`")?;
        let emulator = backend.emulator_for_tools().with_options(Options::LITERAL);
        let subject = self.subject.load(&modules, &emulator, |items| items.few)?;
        let runner = Runner::new(&subject.job, &emulator)?;
        let (grid, global) = runner.run_until(self.launch)?;
        let session = &mut Session::new(&grid, global);
        match script {
            Some(path) => run_script(session, path, options, &output),
            None => interact(session),
        }
    }
}
