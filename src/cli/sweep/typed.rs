//! A KERNEL's options as they were typed, before their values are parsed.
//!
//! `gptx compare` takes the options of [`subject::Options`], but a value may be a list or may hold an expression. So
//! the options are first collected as text, and each variant's are parsed once its macros are known.

use crate::cli::subject;
use crate::error::{Error, Result};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use std::ffi::OsString;

/// One use of an option.
#[derive(Clone, PartialEq)]
pub struct Setting {
    /// The long name, without its dashes.
    pub name: String,
    /// A switch has none.
    pub value: Option<OsString>,
}

#[derive(Clone, Default)]
pub struct Typed {
    pub kernels: Vec<String>,
    pub settings: Vec<Setting>,
}

/// Parses `words` as the arguments `A`. The error is the first paragraph of clap's message.
pub fn parse<A: Args>(words: impl IntoIterator<Item = OsString>) -> Result<A> {
    let command = A::augment_args(Command::new("variant").no_binary_name(true).disable_help_flag(true));
    command.try_get_matches_from(words).and_then(|matches| A::from_arg_matches(&matches)).map_err(|error| {
        let message = error.to_string();
        Error::Input(message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim().into())
    })
}

/// The options of `kernel` that these settings make.
pub fn subject(kernel: &str, settings: &[Setting]) -> Result<subject::Options> {
    let word = |Setting { name, value }: &Setting| {
        let mut word = OsString::from(format!("--{name}"));
        word.extend(value.iter().flat_map(|value| ["=".as_ref(), value.as_os_str()]));
        word
    };
    parse(settings.iter().map(word).chain(["--".into(), kernel.into()]))
}

fn subject_arguments() -> Vec<Arg> {
    subject::Options::augment_args(Command::new("subject")).get_arguments().cloned().collect()
}

impl Args for Typed {
    fn augment_args(command: Command) -> Command {
        let loosened = |argument: Arg| match argument.get_long() {
            None => argument.action(ArgAction::Append).num_args(1..).required(false),
            Some(_) if !argument.get_action().takes_values() => argument,
            Some("ptx") => argument.action(ArgAction::Append).value_parser(clap::value_parser!(OsString)),
            Some(_) => argument.value_parser(clap::value_parser!(OsString)),
        };
        command.args(subject_arguments().into_iter().map(loosened))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut typed = Self::default();
        for argument in subject_arguments() {
            let id = argument.get_id().as_str();
            let values = matches.get_raw(id).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine));
            for value in values.into_iter().flatten() {
                match argument.get_long() {
                    None => typed.kernels.push(value.to_string_lossy().into()),
                    Some(name) => {
                        let value = argument.get_action().takes_values().then(|| value.to_owned());
                        typed.settings.push(Setting { name: name.to_owned(), value });
                    }
                }
            }
        }
        Ok(typed)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}
