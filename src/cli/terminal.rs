//! The debugger's interactive prompt.

use super::output::Output;
use crate::error::{Error, Result};
use crate::lab::debug::Session;
use rustyline::error::ReadlineError;

pub const PROMPT: &str = "(gptx) ";

/// Reads and executes commands at the prompt until the user quits.
pub fn interact(session: &mut Session) -> Result<()> {
    let terminal_error = |error: &dyn std::fmt::Display| Error::Resource(format!("cannot use the terminal: {error}"));
    let configuration = rustyline::Config::builder().auto_add_history(true).build();
    let mut editor = rustyline::DefaultEditor::with_config(configuration).map_err(|error| terminal_error(&error))?;
    signal_hook::flag::register(signal_hook::consts::SIGINT, session.interrupt.clone())
        .map_err(|error| terminal_error(&error))?;
    let (mut text, mut last) = (session.greeting(), String::new());
    loop {
        Output::Standard.stream(|to| to.write_all(std::mem::take(&mut text).as_bytes()))?;
        match editor.readline(PROMPT) {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => last = line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_error(&error)),
        }
        match session.execute(&last) {
            Ok(Some(reply)) => text = reply,
            Ok(None) => return Ok(()),
            Err(reason) => note!("error: {reason}"),
        }
    }
}
