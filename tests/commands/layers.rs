//! Holds the imports in `src/` to the layers that docs/architecture.md describes. Test code may import from anywhere.

use std::fs;
use std::path::Path;

/// From top to bottom. A module may import only from the lines below its own, so two on one line do not know each
/// other. A path belongs to the longest prefix that is listed.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["provers", "lab::fuzz", "lab::compare"],
    &["lab::prove"],
    &["lab::bench", "lab::bounds"],
    &["lab::diff", "lab::debug", "lab::sanitize", "lab::profile", "lab::selftest"],
    &["lab::catalog"],
    &["lab::bench::chains", "lab::cuda_sources"],
    &["ops::commit", "ops::constraints"],
    &["ops::fri"],
    &["ops::merkle"],
    &["ops::hash", "ops::ntt"],
    &["ops"],
    &["device"],
    &["emu"],
    &["error"],
    &["ptx"],
    &["field"],
];

/// Imports that the order would allow, but that would break a module's independence.
const FORBIDDEN: &[(&str, &str)] = &[("provers", "lab"), ("emu", "field"), ("ptx", "field")];

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The line of [`LAYERS`] that a path belongs to, and its prefix there.
fn layer(path: &str) -> (usize, &'static str) {
    let all = LAYERS.iter().enumerate().flat_map(|(line, modules)| modules.iter().map(move |module| (line, *module)));
    let found = all.filter(|(_, module)| is_within(path, module)).max_by_key(|(_, module)| module.len());
    found.unwrap_or_else(|| panic!("`{path}` is in no layer: add its module to LAYERS"))
}

/// Expands the path at the start of `text`, so that `a::{b, c::d}` gives `a::b` and `a::c::d`. Returns the rest of the
/// text.
fn expand<'a>(prefix: &str, text: &'a str, paths: &mut Vec<String>) -> &'a str {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap_or(text.len());
    let path = format!("{prefix}{}", &text[..end]);
    let Some(mut rest) = text[end..].strip_prefix('{') else {
        paths.push(path);
        return &text[end..];
    };
    while !rest.starts_with('}') {
        rest = expand(&path, rest.trim_start_matches([',', ' ', '\n']), paths);
        rest = &rest[rest.find([',', '}']).unwrap()..];
    }
    &rest[1..]
}

/// Every path that follows `start` in the code.
fn paths_after(start: &str, code: &str) -> Vec<String> {
    let mut paths = Vec::new();
    code.match_indices(start).for_each(|(at, _)| _ = expand("", &code[at + start.len()..], &mut paths));
    paths.retain(|path| !path.is_empty());
    paths
}

/// The imports of `module` that break the order. `exports` are the paths that `lib.rs` re-exports.
fn violations(module: &str, text: &str, exports: &[String]) -> Vec<String> {
    let outside_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Vec::from_iter(outside_tests.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let absolute = paths_after("crate::", &code).into_iter().map(|path| {
        let name = format!("::{}", path.split("::").next().unwrap());
        exports.iter().find(|export| export.ends_with(&name)).cloned().unwrap_or(path)
    });
    let relative = paths_after("super::", &code.replace("super::super", "super::PARENT")).into_iter().map(|path| {
        let parents = module.rsplitn(2 + path.matches("PARENT").count(), "::").last().unwrap();
        format!("{parents}::{}", path.replace("PARENT::", ""))
    });
    let (line, unit) = layer(module);
    let is_wrong = |path: &String| {
        let (other_line, other_unit) = layer(path);
        let is_forbidden = FORBIDDEN.iter().any(|(from, to)| is_within(module, from) && is_within(path, to));
        is_forbidden || other_unit != unit && other_line <= line
    };
    absolute.chain(relative).filter(is_wrong).map(|path| format!("{module} imports {path}")).collect()
}

fn check_folder(folder: &Path, exports: &[String], found: &mut Vec<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = path.strip_prefix("src").unwrap().with_extension("").to_string_lossy().replace(['/', '\\'], "::");
        let module = module.trim_end_matches("::mod");
        if path.is_dir() && !module.ends_with("tests") && module != "bin" {
            check_folder(&path, exports, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") && !module.ends_with("tests") {
            // These two files only list modules.
            if !["lib", "lab"].contains(&module) {
                found.extend(violations(module, &fs::read_to_string(&path).unwrap(), exports));
            }
        }
    }
}

fn exports() -> Vec<String> {
    paths_after("pub use ", &fs::read_to_string("src/lib.rs").unwrap())
}

#[test]
fn each_module_imports_only_from_lower_layers() {
    let mut found = Vec::new();
    check_folder(Path::new("src"), &exports(), &mut found);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_wrong_import_is_found_however_it_is_written() {
    for (module, code, count) in [
        ("emu::grid", "use crate::ptx::{Source, ast::Space};", 0),
        ("emu::grid", "use crate::{Device, ptx::Source, Ntt};", 2),
        ("emu::grid", "let x = crate::field::P;", 1),
        ("lab::diff::record", "use super::super::sanitize::Finding;", 1),
        ("ops::merkle::tree", "use crate::ops::{hash, commit};", 1),
    ] {
        assert_eq!(violations(module, code, &exports()).len(), count, "{module}: {code}");
    }
}
