//! A user's job as it is described: modules, buffers, symbols, tensor maps and launches, with no file read yet.
//!
//! A job file is deserialised straight into a [`Description`], and the options of the command line build one too.
//! [`Description::build`] then makes the job that the tools run. Each part carries its span in the job file, so that a
//! mistake is reported with its line. A part from the command line has an empty span.
//!
//! | module | job |
//! |---|---|
//! | [`fields`] | the forms that the fields of a job file may take |
//! | [`value`] | the syntax of a value, such as `u32:7` or `buf:data+8192` |
//! | [`resolve`] | turns values into bytes and pointers, and reads the buffers' files |
//! | [`build`] | links the modules, and checks the symbols and launches against them |

mod build;
mod fields;
mod resolve;
mod value;

pub use fields::{Sides, Size};
pub use value::Value;

use super::backend::read_text;
use super::output::Output;
use crate::emu::tensor_map::Element;
use crate::error::{Error, Result};
use crate::ptx::Source;
use serde::Deserialize;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;

/// The entries of a table, in the order of the file.
pub type Named<T> = Vec<(Spanned<String>, T)>;

/// Gives a part of a description the empty span that stands for the command line.
pub fn from_command_line<T>(part: T) -> Spanned<T> {
    Spanned::new(0..0, part)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    pub modules: Vec<Spanned<Module>>,
    #[serde(deserialize_with = "fields::in_file_order")]
    pub buffers: Named<Buffer>,
    #[serde(deserialize_with = "fields::in_file_order")]
    pub symbols: Named<Spanned<Value>>,
    #[serde(deserialize_with = "fields::in_file_order")]
    tensor_maps: Named<Tensor>,
    /// The variables whose last contents are written to files.
    #[serde(deserialize_with = "fields::in_file_order")]
    save: Named<Spanned<PathBuf>>,
    #[serde(rename = "launch")]
    pub launches: Vec<Spanned<Launch>>,
    /// The job file, if there is one.
    #[serde(skip)]
    file: Option<Source>,
    /// The folder that the job file's paths are relative to.
    #[serde(skip)]
    folder: PathBuf,
}

/// A `.ptx` or `.cu` file, and the options for compiling the latter.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Module {
    path: PathBuf,
    #[serde(default)]
    defines: Vec<String>,
    #[serde(default)]
    includes: Vec<PathBuf>,
    #[serde(default)]
    nvcc_options: Vec<String>,
}

impl Module {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

/// A buffer. It starts with the bytes of the file `from`, or with `value`, or as `bytes` zeros.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a buffer, such as { from = \"x.bin\" } or { bytes = 4096 }")]
pub struct Buffer {
    pub from: Option<Spanned<PathBuf>>,
    pub value: Option<Spanned<Value>>,
    pub bytes: Option<Spanned<Size>>,
    /// The file that gets its contents after the last launch.
    pub to: Option<Spanned<PathBuf>>,
    /// Whether it is a table and not data. By default only a buffer with a `value` is one.
    #[serde(rename = "const")]
    pub is_const: Option<bool>,
}

/// A tensor map. Without `strides` the tensor is packed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tensor map, with a buffer, a type, sizes and a box")]
struct Tensor {
    buffer: Spanned<Value>,
    #[serde(rename = "type", deserialize_with = "fields::element")]
    element: Element,
    sizes: Vec<u64>,
    strides: Option<Vec<u64>>,
    #[serde(rename = "box")]
    box_sizes: Vec<u32>,
    element_strides: Option<Vec<u32>>,
    #[serde(default)]
    swizzle: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[launch]] table")]
pub struct Launch {
    /// It may be left out if there is only one kernel.
    pub entry: Option<Spanned<String>>,
    pub grid: Option<Sides>,
    pub block: Option<Sides>,
    pub shared: Option<Size>,
    pub cluster: Option<Sides>,
    #[serde(default)]
    pub cooperative: bool,
    pub args: Option<Spanned<Vec<Spanned<Value>>>>,
}

impl Description {
    /// Whether a KERNEL on the command line is a job file, going by its extension.
    pub fn is_job_file(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    /// Reads a job file.
    pub fn read(path: &Path) -> Result<Self> {
        let file = read_text(path)?;
        super::output::protect(path)?;
        let parsed: Self = toml::from_str(&file.text)
            .map_err(|error| file.error(error.span().map_or(0, |span| span.start), error.message()))?;
        if parsed.modules.is_empty() {
            return Err(file.error(0, "a job must start with its modules, as in modules = [\"ntt.ptx\"]").into());
        } else if parsed.launches.is_empty() {
            return Err(file.error(file.text.trim_end().len(), "a job needs at least one [[launch]]").into());
        }
        Ok(Self { file: Some(file), folder: path.parent().unwrap_or(path).to_owned(), ..parsed })
    }

    /// The paths of the modules.
    pub fn module_paths(&self) -> Vec<PathBuf> {
        self.modules.iter().map(|module| self.path(module.span(), &module.get_ref().path)).collect()
    }

    /// Checks and returns the files that the job writes, in the order of its outputs.
    pub fn outputs(&self) -> Result<Vec<Output>> {
        let buffers = self.buffers.iter().filter_map(|(_, buffer)| buffer.to.as_ref());
        let paths = buffers.chain(self.save.iter().map(|(_, path)| path));
        paths.map(|to| self.at(to.span(), Output::to(&self.path(to.span(), to.get_ref())))).collect()
    }

    /// Where a path that was written at `span` leads.
    fn path(&self, span: Range<usize>, written: &Path) -> PathBuf {
        if span.is_empty() { written.to_owned() } else { self.folder.join(written) }
    }

    /// Puts the line at `span` into a message, unless the mistake is on the command line.
    fn placed(&self, span: Range<usize>, message: String) -> String {
        match &self.file {
            Some(file) if !span.is_empty() => {
                // A message may go on with a table or with a compiler's output, which belong below the excerpt.
                let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
                format!("{}{rest}", file.error(span.start, first))
            }
            _ => message,
        }
    }

    /// The error for a mistake at `span`.
    fn mistake(&self, span: Range<usize>, message: impl Into<String>) -> Error {
        Error::Input(self.placed(span, message.into()))
    }

    /// Blames the failure of `outcome` on the part at `span`.
    fn at<T>(&self, span: Range<usize>, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            Error::Input(message) => self.mistake(span, message),
            Error::Resource(message) => Error::Resource(self.placed(span, message)),
            other => other,
        })
    }
}
