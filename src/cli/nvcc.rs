//! Compiles a user's CUDA C to PTX with the user's nvcc.
//!
//! The PTX comes back through a pipe, so there is no temporary file. The headers of `csrc/` are written to the user's
//! cache folder, where nvcc finds them and where the places in its messages can be opened.

use super::elements;
use super::kernel_source::Options;
use crate::error::{Error, Result};
use crate::lab::cuda_sources;
use crate::ptx::{MAX_TEXT_BYTES, Source};
use sha2::{Digest, Sha256};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

const HOW_TO_GET_IT: &str = "Install the CUDA toolkit 12 or 13, or just its compiler, which needs no GPU:\n  \
    micromamba create -p ~/cuda -c conda-forge cuda-version=12.4 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev\n\
    Then put nvcc on the path, or set NVCC=~/cuda/bin/nvcc. A .ptx file needs no nvcc.";

/// Without relocatable device code, nvcc turns an `extern` variable into a table of zeros, and gives the warning that
/// has this number and these words.
const EXTERN_MADE_STATIC: (u32, &str) = (20044, "is treated as a static definition");

pub struct Nvcc {
    program: PathBuf,
    /// The architectures that it compiles for, such as 90.
    targets: Vec<u32>,
}

/// nvcc starts its own tools through a shell, with their arguments in double quotes. This refuses text in which that
/// shell would find something to expand.
fn require_inert(text: &str) -> Result<()> {
    match text.chars().find(|&character| matches!(character, '$' | '`' | '\n') || cfg!(unix) && character == '\\') {
        Some(character) => Err(Error::Input(format!(
            "{text:?} has the character {character:?}, which nvcc would hand to a shell; use a name or value without it"
        ))),
        None => Ok(()),
    }
}

fn define_option(define: &str) -> Result<String> {
    require_inert(define)?;
    let name = define.split(['=', '(']).next().unwrap_or_default();
    let is_name = name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_name || !name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Err(Error::Input(format!("-D takes NAME or NAME=VALUE, not {define:?}")));
    }
    // nvcc splits the option at each comma that is neither quoted nor escaped.
    let escaped = |(index, piece): (usize, &str)| if index % 2 == 0 { piece.replace(',', "\\,") } else { piece.into() };
    Ok(format!("-D{}", Vec::from_iter(define.split('"').enumerate().map(escaped)).join("\"")))
}

fn include_option(folder: &Path) -> Result<OsString> {
    let name = folder.to_string_lossy();
    require_inert(&name)?;
    if !folder.is_dir() {
        return Err(Error::Input(format!("-I {name}: there is no such folder")));
    } else if name.contains([',', '\'', '"']) {
        return Err(Error::Input(format!(
            "-I {name}: nvcc cannot search a folder with a comma or a quote in its name"
        )));
    }
    Ok(OsString::from_iter(["-I".as_ref(), folder.as_os_str()]))
}

/// Writes the headers that are missing or changed under `cache`, and returns their folder. Its name has their digest,
/// so that different versions of this program can share a cache.
fn write_headers(cache: &Path) -> io::Result<PathBuf> {
    let digest = Sha256::digest(format!("{:?}", Vec::from_iter(cuda_sources::headers())));
    let digest = String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")));
    let root = std::path::absolute(cache)?.join("goldilocks-ptx").join(digest);
    for (name, text) in cuda_sources::headers() {
        let path = root.join(name);
        if !fs::read_to_string(&path).is_ok_and(|found| found == text) {
            let folder = path.parent().expect("the path was joined to a folder");
            fs::create_dir_all(folder)?;
            // Another process may be compiling, so it must never see half a file.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.persist(&path)?;
        }
    }
    Ok(root)
}

/// The folder that holds `csrc/`. Without a cache folder that can be written, it lasts as long as the second result.
fn header_root() -> Result<(PathBuf, Option<tempfile::TempDir>)> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    if let Some(root) = cache.and_then(|cache| write_headers(&cache).ok()) {
        return Ok((root, None));
    }
    let temporary = tempfile::tempdir().and_then(|folder| Ok((write_headers(folder.path())?, Some(folder))));
    temporary.map_err(|error| Error::Resource(format!("cannot write the primitives' headers for nvcc: {error}")))
}

/// Makes the paths of the `.file` entries relative to the first of `roots` that they are under, so that reports show a
/// user's file as it was typed, and our headers as the built-in kernels name them.
fn with_short_paths(ptx: &str, roots: &[PathBuf]) -> String {
    let shortened = |line: &str| {
        let (directive, rest) = line.split_once('"').filter(|(directive, _)| directive.trim().starts_with(".file"))?;
        let (path, end) = rest.rsplit_once('"')?;
        let relative = roots.iter().find_map(|root| Path::new(path).strip_prefix(root).ok())?;
        Some(format!("{directive}\"{}\"{end}", relative.display()))
    };
    ptx.split_inclusive('\n').map(|line| shortened(line).unwrap_or_else(|| line.to_owned())).collect()
}

impl Nvcc {
    /// The nvcc that `NVCC` names, or else the one on the path, or else the one in the toolkit's folder.
    pub fn find() -> Result<Self> {
        if let Some(named) = env::var_os("NVCC").filter(|named| !named.is_empty()).map(PathBuf::from) {
            return Self::at(&named).map_err(|error| {
                Error::Input(format!("NVCC is {}, which cannot be used: {error}\n{HOW_TO_GET_IT}", named.display()))
            });
        }
        let toolkits = ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT"].into_iter().filter_map(env::var_os);
        let toolkits = toolkits.chain(["/usr/local/cuda".into()]).map(|folder| Path::new(&folder).join("bin/nvcc"));
        for program in [PathBuf::from("nvcc")].into_iter().chain(toolkits) {
            match Self::at(&program) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::Resource(format!("{} cannot be used: {error}", program.display()))),
                Ok(nvcc) => return Ok(nvcc),
            }
        }
        Err(Error::Input(format!("a .cu file needs nvcc, and there is none on the path.\n{HOW_TO_GET_IT}")))
    }

    fn at(program: &Path) -> io::Result<Self> {
        let run = Command::new(program).arg("--list-gpu-arch").stdin(Stdio::null()).output()?;
        let list = String::from_utf8_lossy(&run.stdout);
        let targets =
            Vec::from_iter(list.lines().filter_map(|line| line.trim().strip_prefix("compute_")?.parse().ok()));
        if targets.is_empty() {
            let said = String::from_utf8_lossy(&run.stderr);
            return Err(io::Error::other(format!("`--list-gpu-arch` lists nothing. {said}").trim_end().to_owned()));
        }
        Ok(Self { program: program.to_owned(), targets })
    }

    /// The options for a card of architecture `sm`. A default is left out if the user has chosen otherwise.
    fn arguments(&self, options: &Options, sm: u32) -> Result<Vec<OsString>> {
        let is_chosen = |names: &[&str]| {
            options.nvcc_options.iter().any(|option| names.contains(&option.split('=').next().unwrap_or_default()))
        };
        let mut arguments = Vec::from(["-ptx", "-x", "cu", "-o", "-"].map(OsString::from));
        if !is_chosen(&["-arch", "--gpu-architecture", "-gencode", "--generate-code"]) {
            let newest = self.targets.iter().copied().filter(|&target| target <= sm).max().unwrap_or(sm);
            arguments.push(format!("-arch=compute_{newest}").into());
        }
        arguments.extend((!is_chosen(&["-std", "--std"])).then(|| "-std=c++17".into()));
        arguments.extend((!is_chosen(&["-G", "--device-debug"])).then(|| "-lineinfo".into()));
        for define in &options.defines {
            arguments.push(define_option(define)?.into());
        }
        for folder in &options.includes {
            arguments.push(include_option(folder)?);
        }
        for option in &options.nvcc_options {
            require_inert(option)?;
            arguments.push(option.into());
        }
        Ok(arguments)
    }

    /// Compiles the file at `path` for a card of architecture `sm`, and shows nvcc's warnings. The code is relocatable
    /// if that is asked for, or if the file uses a variable that it does not define.
    pub fn compile(&self, path: &Path, options: &Options, sm: u32, relocatable: bool) -> Result<Source> {
        let name = path.display().to_string();
        let absolute = fs::canonicalize(path).map_err(|error| elements::unreadable(path, &error))?;
        if !absolute.is_file() {
            return Err(Error::Input(format!("{name} is not a regular file, so nvcc cannot compile it")));
        }
        let here = env::current_dir().unwrap_or_default();
        [absolute, here.join(path)].iter().try_for_each(|path| require_inert(&path.to_string_lossy()))?;
        let (arguments, (headers, _temporary)) = (self.arguments(options, sm)?, header_root()?);
        let our_headers = include_option(&headers.join("csrc"))?;
        let file = if name.starts_with(['-', '@']) { Path::new(".").join(path) } else { path.to_owned() };
        let run = |linkage: &str| -> Result<Output> {
            let mut command = Command::new(&self.program);
            command.arg(&file).arg(linkage).args(&arguments).arg(&our_headers).stdin(Stdio::null());
            command.output().map_err(|error| Error::Resource(format!("cannot run {}: {error}", self.program.display())))
        };

        let (number, words) = EXTERN_MADE_STATIC;
        let whole = if relocatable { None } else { Some(run(&format!("--diag-error={number}"))?) };
        let Output { status, stdout, stderr } = match whole {
            Some(output) if output.status.success() || !String::from_utf8_lossy(&output.stderr).contains(words) => {
                output
            }
            _ => run("-rdc=true")?,
        };
        let said = String::from_utf8_lossy(&stderr);
        if !status.success() {
            return Err(Error::Input(format!("nvcc could not compile {name} ({status}):\n{}", said.trim_end())));
        } else if !said.trim().is_empty() {
            note!("{}", said.trim_end());
        }
        if stdout.is_empty() {
            return Err(Error::Input(format!("nvcc wrote no PTX for {name}; check each --nvcc-option")));
        } else if stdout.len() > MAX_TEXT_BYTES {
            return Err(Error::Input(format!("the PTX of {name} is over the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
        }
        // The name says that a line number after it counts lines of PTX, and not of the CUDA C.
        let ptx = with_short_paths(&String::from_utf8_lossy(&stdout), &[headers, here]);
        Ok(Source::of_file(&format!("{name} (PTX)"), &ptx))
    }
}
