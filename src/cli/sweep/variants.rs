//! Turns the command line of `gptx compare` into its variants.
//!
//! Each KERNEL, each `--ptx` and each `--variant` is a family. A family takes those of the command's options that suit
//! its kind of KERNEL, and has one variant for each combination of the values in its `-D` lists.

use super::expression::{mentions, substitute};
use super::typed::{self, Setting, Typed};
use crate::cli::job::Description;
use crate::cli::{kernel_source, kernels, subject};
use crate::error::{Error, Result};
use std::path::Path;

/// The most variants that one command takes. Each costs a run of nvcc and a run under the sanitizer.
const MAX_VARIANTS: usize = 256;

pub struct Variant {
    /// What tells it from the others, as it was typed.
    pub name: String,
    /// The macros that it is compiled with or that its options use. A macro without a value has an empty one.
    pub macros: Vec<(String, String)>,
    /// Its own `--replace` options.
    pub replace: Vec<String>,
    /// Its options, or the reason why they are not valid with these macros.
    pub subject: Result<subject::Options>,
}

/// The words of one `--variant`.
#[derive(clap::Args, Default)]
struct Own {
    #[command(flatten)]
    typed: Typed,
    #[arg(long)]
    replace: Vec<String>,
}

struct Family {
    name: String,
    kernel: String,
    settings: Vec<Setting>,
    replace: Vec<String>,
}

/// Splits the value of a `-D` at the commas that are outside brackets and quotes.
fn alternatives(list: &str) -> Vec<&str> {
    // In `1<<3,1<<4`, `<` is no bracket.
    let has_angles = !list.contains("<<") && list.contains('>');
    let (mut depth, mut is_quoted) = (0u32, false);
    let is_separator = |character: char| {
        match character {
            '"' => is_quoted = !is_quoted,
            '<' | '>' if !has_angles => {}
            '(' | '[' | '{' | '<' if !is_quoted => depth += 1,
            ')' | ']' | '}' | '>' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0 && !is_quoted
    };
    list.split(is_separator).collect()
}

impl Setting {
    fn text(&self) -> Option<&str> {
        self.value.as_ref()?.to_str()
    }

    /// For a `-D`, the macro's name and its list of values, if it has one.
    fn definition(&self) -> Option<(&str, Option<&str>)> {
        let text = self.text().filter(|_| self.name == "define")?;
        Some(text.split_once('=').map_or((text, None), |(name, list)| (name, Some(list))))
    }

    /// Whether this setting of a `--variant` takes the place of the command's setting `shared`.
    fn overrides(&self, shared: &Self) -> bool {
        let key = |setting: &Self| setting.text().and_then(|text| text.split('=').next()).map(str::to_owned);
        self.name == shared.name
            && match self.name.as_str() {
                "define" | "symbol" | "nvcc-option" => key(self) == key(shared),
                "include" => false,
                _ => true,
            }
    }
}

impl Family {
    fn is_job(&self) -> bool {
        Description::is_job_file(Path::new(&self.kernel))
    }

    /// Whether it is loaded from CUDA C. A job file that cannot be read, perhaps for a macro in its name, may be.
    fn has_cuda(&self) -> bool {
        let (kernel, is_cuda) = (Path::new(&self.kernel), |path: &Path| kernel_source::is_cuda(path));
        let others = self.settings.iter().filter(|setting| matches!(setting.name.as_str(), "ptx" | "link"));
        let in_job = |job: Description| job.module_paths().iter().any(|path| is_cuda(path));
        others.filter_map(|setting| setting.value.as_deref().map(Path::new)).chain([kernel]).any(is_cuda)
            || self.is_job() && Description::read(kernel).map_or(true, in_job)
    }

    /// Whether `setting` means something to this kind of KERNEL.
    fn suits(&self, setting: &Setting) -> bool {
        match setting.name.as_str() {
            "ptx" => true,
            "count" | "seed" => !kernels::is_file(&self.kernel),
            "symbol" | "link" => kernels::is_file(&self.kernel),
            "define" | "include" | "nvcc-option" => self.has_cuda(),
            _ => kernels::is_file(&self.kernel) && !self.is_job(),
        }
    }

    /// Whether `setting` defines a macro that the KERNEL's name or one of its options mentions.
    fn needs(&self, setting: &Setting) -> bool {
        let mut texts = self.settings.iter().filter_map(Setting::text).chain([&*self.kernel]);
        setting.definition().is_some_and(|(name, _)| texts.any(|text| mentions(text, name)))
    }

    /// Puts the `shared` settings that it has a use for before its own, and notes those in `is_used`.
    fn inherit(&mut self, shared: &[Setting], is_used: &mut [bool]) {
        let own = self.settings.clone();
        let mut is_taken = vec![false; shared.len()];
        // A setting can give a use to others, as `--link FILE.cu` does to `-I`, and `--block {N}` to `-D N=...`.
        while let Some(index) = (0..shared.len()).find(|&index| {
            let setting = &shared[index];
            !is_taken[index] && (self.suits(setting) || self.needs(setting))
        }) {
            (is_taken[index], is_used[index]) = (true, true);
            let taken = shared.iter().zip(&is_taken).filter(|(_, is_taken)| **is_taken).map(|(setting, _)| setting);
            let kept = taken.filter(|setting| !own.iter().any(|own| own.overrides(setting)));
            self.settings = kept.chain(&own).cloned().collect();
        }
    }

    /// The name of each macro, and its values. A macro that is only defined has the one value `None`.
    fn lists(&self) -> Vec<(&str, Vec<Option<&str>>)> {
        let values = |list| Option::map_or(list, vec![None], |list| alternatives(list).into_iter().map(Some).collect());
        self.settings.iter().filter_map(Setting::definition).map(|(name, list)| (name, values(list))).collect()
    }

    fn count(&self) -> usize {
        self.lists().iter().fold(1, |count, (_, values)| count.saturating_mul(values.len()))
    }

    /// The variant with this index, where the last list changes fastest.
    fn variant(&self, index: usize, is_only_family: bool) -> Variant {
        let (mut words, mut chosen, mut stride) = (Vec::new(), Vec::new(), self.count());
        for (name, values) in self.lists() {
            stride /= values.len();
            let value = values[index / stride % values.len()];
            words.extend(value.filter(|_| values.len() > 1).map(|value| format!("{name}={value}")));
            chosen.push((name, value));
        }
        if words.is_empty() || !is_only_family {
            words.insert(0, self.name.clone());
        }
        let mut macros = Vec::new();
        let subject = self.options(&chosen, &mut macros);
        Variant { name: words.join(" "), macros, replace: self.replace.clone(), subject }
    }

    /// The options with the `chosen` value of each macro. A value may use the macros before it, and `macros` receives
    /// the final values.
    fn options(&self, chosen: &[(&str, Option<&str>)], macros: &mut Vec<(String, String)>) -> Result<subject::Options> {
        let mut settings = Vec::new();
        for &(name, value) in chosen {
            let value = value.map(|value| substitute(value, macros)).transpose().map_err(Error::Input)?;
            let text = value.as_ref().map_or(name.to_owned(), |value| format!("{name}={value}"));
            let setting = Setting { name: "define".into(), value: Some(text.into()) };
            settings.extend((self.suits(&setting) || !self.needs(&setting)).then_some(setting));
            macros.push((name.to_owned(), value.unwrap_or_default()));
        }
        for setting in self.settings.iter().filter(|setting| setting.definition().is_none()) {
            let text = setting.text().map(|text| substitute(text, macros)).transpose().map_err(Error::Input)?;
            settings.push(Setting { value: text.map(Into::into).or(setting.value.clone()), ..setting.clone() });
        }
        typed::subject(&substitute(&self.kernel, macros).map_err(Error::Input)?, &settings)
    }
}

/// The family of one `--variant`. Without a KERNEL of its own, it has `default_kernel`.
fn family_of(text: &str, default_kernel: Option<&String>) -> Result<Family> {
    let refuse = |cause: &str| Error::Input(format!("--variant {text:?}: {cause}"));
    let words = shlex::split(text).ok_or_else(|| refuse("a quote is not closed"))?;
    let Own { typed: Typed { kernels, settings }, replace } =
        typed::parse(words.into_iter().map(Into::into)).map_err(|error| refuse(&error.to_string()))?;
    let (kernel, name) = match (&kernels[..], default_kernel) {
        ([kernel], _) => (kernel, text.trim().to_owned()),
        ([], Some(kernel)) => (kernel, format!("{kernel} {}", text.trim())),
        ([], None) => return Err(refuse("it names no KERNEL, and neither does the command")),
        _ => return Err(refuse("it names more than one KERNEL")),
    };
    Ok(Family { name, kernel: kernel.clone(), settings, replace })
}

/// Every variant, in the order of the command line. With `edits_are_variants`, each `--ptx` is a further variant of the
/// first KERNEL, and otherwise it is an option like any other.
pub fn expand(command: &Typed, variants: &[String], edits_are_variants: bool) -> Result<Vec<Variant>> {
    let is_edit = |setting: &Setting| edits_are_variants && setting.name == "ptx";
    let (edits, shared): (Vec<_>, Vec<_>) = command.settings.iter().cloned().partition(is_edit);
    let plain =
        |kernel: &String| Family { name: kernel.clone(), kernel: kernel.clone(), settings: vec![], replace: vec![] };
    let mut families = Vec::from_iter(command.kernels.iter().map(plain));
    for edit in edits {
        let kernel = command.kernels.first().ok_or(Error::Input("--ptx needs the KERNEL that was edited".into()))?;
        let name = edit.value.clone().unwrap_or_default().to_string_lossy().into();
        families.push(Family { name, settings: vec![edit], ..plain(kernel) });
    }
    for text in variants {
        families.push(family_of(text, command.kernels.first())?);
    }

    let mut is_used = vec![false; shared.len()];
    families.iter_mut().for_each(|family| family.inherit(&shared, &mut is_used));
    // An option that suits no variant is given to all of them, so that each refuses it with the reason.
    for (setting, _) in shared.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
        families.iter_mut().for_each(|family| family.settings.push(setting.clone()));
    }
    let count = families.iter().map(Family::count).fold(0, usize::saturating_add);
    if count > MAX_VARIANTS {
        let count = if count == usize::MAX { "too many".to_owned() } else { count.to_string() };
        let limit = format!("and the limit is {MAX_VARIANTS}; shorten the -D lists, or sweep a few macros at a time");
        return Err(Error::Input(format!("this makes {count} variants, {limit}")));
    }
    let is_only = families.len() == 1;
    Ok(families
        .iter()
        .flat_map(|family| (0..family.count()).map(move |index| family.variant(index, is_only)))
        .collect())
}

#[test]
fn a_list_is_split_outside_brackets_and_quotes() {
    assert_eq!(alternatives("1,2,,x"), ["1", "2", "", "x"]);
    assert_eq!(alternatives("1<<3,1<<4,8>>1"), ["1<<3", "1<<4", "8>>1"]);
    assert_eq!(alternatives(r#"f(a,b),T<1,U<2,3>>,"a,(",{1,2}"#), ["f(a,b)", "T<1,U<2,3>>", r#""a,(""#, "{1,2}"]);
}
