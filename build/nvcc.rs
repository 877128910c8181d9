//! Gets the PTX of the CUDA C kernels: from `csrc/prebuilt` if its stamp matches the sources, and otherwise from nvcc.

use crate::ptx::Source;
use crate::{Result, read_sources, write_compressed};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The release that the committed PTX comes from. It writes `.version 8.4`, which CUDA 12.4 drivers and later load.
const PINNED: &str = "12.4";
const FLAGS: [&str; 3] = ["-ptx", "-std=c++17", "-lineinfo"];
const STAMP: &str = "csrc/prebuilt/stamp";

/// One run of nvcc, which makes one module.
struct Unit {
    name: String,
    arguments: Vec<String>,
}

/// The modules that the `.cu` files ask for, each in a line `// module: NAME OPTIONS...`.
fn units() -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for source in read_sources("csrc", &["cu"])? {
        let lines = Vec::from_iter(source.text.lines().filter_map(|line| line.strip_prefix("// module: ")));
        if lines.is_empty() {
            return Err(format!("{} names no module. Add a line `// module: NAME -arch=sm_80`.", source.name).into());
        }
        for line in lines {
            let (name, options) = line.split_once(' ').unwrap_or((line, ""));
            let arguments = [&*source.name].into_iter().chain(options.split_whitespace()).map(Into::into).collect();
            units.push(Unit { name: name.to_owned(), arguments });
        }
    }
    Ok(units)
}

/// A hash of everything that the PTX depends on.
fn stamp() -> Result<String> {
    let mut hash = Sha256::new();
    hash.update(format!("{PINNED} {FLAGS:?}"));
    for source in read_sources("csrc", &["cu", "cuh"])? {
        hash.update(format!("{} {:?}", source.name, source.text));
    }
    Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n")
}

impl Unit {
    fn prebuilt_path(&self) -> PathBuf {
        format!("csrc/prebuilt/{}.ptx.gz", self.name).into()
    }

    fn prebuilt(&self) -> Result<String> {
        let path = self.prebuilt_path();
        let text = fs::File::open(&path).and_then(|file| io::read_to_string(flate2::read::GzDecoder::new(file)));
        Ok(text.map_err(|error| format!("cannot read {}: {error}", path.display()))?)
    }

    fn compile(&self, nvcc: &Path, out: &Path) -> Result<String> {
        let path = out.join(format!("{}.ptx", self.name));
        let run = Command::new(nvcc).args(FLAGS).args(&self.arguments).arg("-o").arg(&path).output()?;
        if !run.status.success() {
            return Err(format!("nvcc failed on {}:\n{}", self.name, String::from_utf8_lossy(&run.stderr)).into());
        }
        let root = format!("{}/", env::current_dir()?.display());
        let text = fs::read_to_string(path)?;
        let lines: Vec<_> = text.lines().map(|line| without_machine_paths(line, &root)).collect();
        Ok(lines
            .chunk_by(|line, next| line.starts_with(".b8 ") && next.starts_with(".b8 "))
            .map(without_path_hash)
            .collect())
    }
}

/// Makes a `.file` entry relative: to the crate, or for one of the toolkit's headers to its folder.
fn without_machine_paths(line: &str, root: &str) -> String {
    match line.split('"').collect::<Vec<_>>()[..] {
        [directive, path, ..] if directive.trim_start().starts_with(".file") => {
            let relative = path.strip_prefix(root).or(path.rsplit('/').next());
            format!("{directive}\"{}\"", relative.unwrap_or_default())
        }
        _ => line.to_owned(),
    }
}

/// Joins the lines of one debugging string. The name of a static function holds a hash of its file's absolute path,
/// so such a name is left empty.
fn without_path_hash(lines: &[String]) -> String {
    let numbers = lines.iter().filter_map(|line| line.strip_prefix(".b8 ")).flat_map(|list| list.split(','));
    let name: String = numbers.filter_map(|number| number.parse::<u8>().ok()).map(char::from).collect();
    if name.contains("_INTERNAL_") { ".b8 0\n".to_owned() } else { lines.join("\n") + "\n" }
}

/// nvcc, and whether it is the pinned release. `$NVCC` names one that is not on the path.
fn find_nvcc() -> Option<(PathBuf, bool)> {
    let nvcc = cc::Build::new().cuda(true).cargo_warnings(false).try_get_compiler().ok()?.path().to_owned();
    let version = Command::new(&nvcc).arg("--version").output().ok()?.stdout;
    Some((nvcc, String::from_utf8_lossy(&version).contains(&format!("release {PINNED},"))))
}

/// The unlinked PTX of every CUDA C kernel.
///
/// `GPTX_PREBUILT=refresh` rewrites the committed files, and `GPTX_PREBUILT=check` fails unless they are what nvcc
/// gives.
pub fn modules(out: &Path) -> Result<Vec<Source>> {
    println!("cargo::rerun-if-env-changed=GPTX_PREBUILT");
    let mode = env::var("GPTX_PREBUILT").ok().filter(|mode| !mode.is_empty());
    let units = units()?;
    let stamp = stamp()?;
    let current = fs::read_to_string(STAMP).is_ok_and(|committed| committed == stamp);
    let named = |unit: &Unit, text: String| Source::new(format!("{}.ptx", unit.name), text);
    if current && mode.is_none() {
        return units.iter().map(|unit| Ok(named(unit, unit.prebuilt()?))).collect();
    }

    let install =
        format!("Install nvcc {PINNED} (docs/building.md shows how), and put it on the path or name it in $NVCC.");
    let nvcc = match (find_nvcc(), &mode) {
        (Some((nvcc, true)), _) | (Some((nvcc, _)), None) => nvcc,
        (None, None) => {
            return Err(format!("The CUDA C in csrc/ has changed, and compiling it needs nvcc.\n{install}").into());
        }
        _ => return Err(format!("GPTX_PREBUILT needs the pinned nvcc.\n{install}").into()),
    };
    let texts = units.iter().map(|unit| unit.compile(&nvcc, out)).collect::<Result<Vec<_>>>()?;
    let differing = || units.iter().zip(&texts).filter(|(unit, text)| unit.prebuilt().ok().as_ref() != Some(text));
    let stale = "csrc/prebuilt is out of date; refresh it with `GPTX_PREBUILT=refresh cargo check`";
    match mode.as_deref() {
        None => println!("cargo::warning={stale}"),
        Some("check") if current && differing().next().is_none() => {}
        Some("check") => return Err(stale.into()),
        Some("refresh") => {
            differing().try_for_each(|(unit, text)| write_compressed(&unit.prebuilt_path(), text))?;
            if !current {
                fs::write(STAMP, stamp)?;
            }
        }
        Some(other) => return Err(format!("GPTX_PREBUILT is `refresh` or `check`, not `{other}`").into()),
    }
    Ok(units.iter().zip(texts).map(|(unit, text)| named(unit, text)).collect())
}
