//! Links the kernels and builds the driver shim. docs/building.md describes the whole process.

#[path = "build/nvcc.rs"]
mod nvcc;
#[path = "src/ptx/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the build only links")]
mod ptx;

use flate2::{Compression, write::GzEncoder};
use ptx::{Library, Source};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() {
    if let Err(error) = build() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn build() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for watched in ["ptx", "csrc"] {
        println!("cargo::rerun-if-changed={watched}");
    }
    embed_kernels(&out)?;
    embed_cuda_sources(&out)?;

    println!("cargo::rustc-check-cfg=cfg(gpu)");
    if env::var_os("CARGO_FEATURE_CUDA").is_some() && env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        println!("cargo::rustc-cfg=gpu");
        build_shim(&out)?;
    }
    Ok(())
}

/// The files in `folder` and below it that have one of these extensions, named relative to the crate. They are sorted
/// by file name, so that moving one to another folder does not reorder a linked module.
fn read_sources(folder: &str, extensions: &[&str]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = format!("{folder}/{}", path.file_name().unwrap_or_default().display());
        // Editors keep their lock files under names that start with a dot.
        if name.contains("/.") {
            continue;
        } else if path.is_dir() {
            sources.extend(read_sources(&name, extensions)?);
        } else if path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)) {
            sources.push(Source::new(name, fs::read_to_string(&path)?));
        }
    }
    sources.sort_by(|a, b| a.name.rsplit('/').cmp(b.name.rsplit('/')));
    Ok(sources)
}

fn write_compressed(path: &Path, text: &str) -> Result<()> {
    let mut encoder = GzEncoder::new(fs::File::create(path)?, Compression::default());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish().map(drop)?)
}

/// Writes `embedded.rs`: the primitives' text, and each kernel both linked and, for `--replace`, unlinked.
fn embed_kernels(out: &Path) -> Result<()> {
    let mut library = Library::default();
    let mut code = "const PRIMITIVE_FILES: &[(&str, &str)] = &[\n".to_owned();
    let (kernels, primitives): (Vec<_>, Vec<_>) =
        read_sources("ptx", &["ptx"])?.into_iter().partition(|source| source.name.starts_with("ptx/kernels/"));
    for source in primitives {
        library.add(&source)?;
        code += &format!("({:?}, {:?}),\n", source.name, source.text);
    }

    code += "];\nconst MODULES: &[Embedded] = &[\n";
    for source in kernels.into_iter().chain(nvcc::modules(out)?) {
        let name = Path::new(&*source.name).file_stem().unwrap_or_default().display();
        let [unlinked, linked] = ["unlinked", "linked"].map(|form| out.join(format!("{name}.{form}.gz")));
        write_compressed(&unlinked, &source.text)?;
        write_compressed(&linked, &library.link(&source)?.text)?;
        code += &format!(
            "Embedded {{ name: \"{name}\", file: {:?}, unlinked: \
             include_bytes!({unlinked:?}), linked: include_bytes!({linked:?}) }},\n",
            source.name
        );
    }
    Ok(fs::write(out.join("embedded.rs"), code + "];\n")?)
}

/// Writes `cuda_sources.rs`: the name and the text of each CUDA C file.
fn embed_cuda_sources(out: &Path) -> Result<()> {
    let files = Vec::from_iter(read_sources("csrc", &["cu", "cuh"])?.into_iter().map(|file| (file.name, file.text)));
    Ok(fs::write(out.join("cuda_sources.rs"), format!("&{files:?}"))?)
}

fn build_shim(out: &Path) -> Result<()> {
    // cust comes later on the link line than this crate, so every symbol has to be kept until it asks.
    cc::Build::new()
        .file("csrc/driver_shim.c")
        .flag("-fvisibility=hidden")
        .link_lib_modifier("+whole-archive")
        .try_compile("driver_shim")?;
    println!("cargo::rustc-link-lib=dylib=dl");

    // Where the real find_cuda_helper is in use, cust asks for `-lcuda` in these folders. If the linker would not find
    // it, an empty archive stands in. Otherwise there must be none, since it would hide the real library.
    println!("cargo::rerun-if-env-changed=CUDA_LIBRARY_PATH");
    let folders = find_cuda_helper::find_cuda_lib_dirs();
    let by_compiler = cc::Build::new().try_get_compiler()?.to_command().arg("-print-file-name=libcuda.so").output()?;
    let is_found = by_compiler.stdout.starts_with(b"/") || folders.iter().any(|at| at.join("libcuda.so").exists());
    let stand_in = out.join("libcuda.a");
    if !folders.is_empty() && !is_found {
        fs::write(stand_in, "!<arch>\n")?;
    } else if stand_in.exists() {
        fs::remove_file(stand_in)?;
    }
    Ok(())
}
