//! The debugger's interactive prompt, with line editing, history and completion.

use super::output::Output;
use crate::error::{Error, Result};
use crate::lab::debug::Session;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

pub const PROMPT: &str = "(gptx) ";

/// Lets the line editor ask the session for completions.
struct Completion<'a, 'b>(&'a RefCell<&'a mut Session<'b>>);

impl Completer for Completion<'_, '_> {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, mut words) = self.0.borrow().complete(&line[..cursor]);
        // As in a shell, a finished word is followed by a space. A file's name is followed by its line.
        if let [word] = &mut words[..]
            && !word.ends_with(':')
        {
            word.push(' ');
        }
        Ok((start, words))
    }
}

impl rustyline::hint::Hinter for Completion<'_, '_> {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Completion<'_, '_> {}
impl rustyline::validate::Validator for Completion<'_, '_> {}
impl rustyline::Helper for Completion<'_, '_> {}

/// Reads and executes commands at the prompt until the user quits.
pub fn interact(session: &mut Session) -> Result<()> {
    let terminal_error = |error: &dyn std::fmt::Display| Error::Resource(format!("cannot use the terminal: {error}"));
    let (mut text, mut last) = (session.greeting(), String::new());
    let interrupt = session.interrupt.clone();
    let session = RefCell::new(session);
    let configuration = Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::<_, DefaultHistory>::with_config(configuration).map_err(|error| terminal_error(&error))?;
    editor.set_helper(Some(Completion(&session)));
    signal_hook::flag::register(signal_hook::consts::SIGINT, interrupt.clone())
        .map_err(|error| terminal_error(&error))?;
    loop {
        Output::Standard.stream(|to| to.write_all(std::mem::take(&mut text).as_bytes()))?;
        // A Ctrl-C that came too late for the last command must not stop the next one.
        interrupt.store(false, Relaxed);
        match editor.readline(PROMPT) {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => last = line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_error(&error)),
        }
        match session.borrow_mut().execute(&last) {
            Ok(Some(reply)) => text = reply,
            Ok(None) => return Ok(()),
            Err(reason) => note!("error: {reason}"),
        }
    }
}
