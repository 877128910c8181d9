//! The library's messages name no command or option, since a program that calls it has none. `src/cli/hints.rs` adds
//! them.

use std::fs;
use std::path::Path;

/// All the code whose errors can reach a caller of the library.
const LIBRARY: [&str; 8] =
    ["error.rs", "device", "emu", "ptx", "ops", "provers", "lab/diff", "lab/catalog/signature.rs"];

fn names_an_option(line: &str) -> bool {
    let is_option = |(at, _): (usize, &str)| line[at + 2..].starts_with(|next: char| next.is_ascii_lowercase());
    !line.trim_start().starts_with("//") && (line.match_indices("--").any(is_option) || line.contains("`gptx "))
}

fn lines_with_options(path: &Path) -> Vec<String> {
    if path.file_stem().unwrap() == "tests" {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| lines_with_options(&entry.unwrap().path())).collect()
    } else {
        let text = fs::read_to_string(path).unwrap();
        text.lines().filter(|line| names_an_option(line)).map(|line| format!("{}: {line}", path.display())).collect()
    }
}

#[test]
fn no_message_of_the_library_names_an_option() {
    assert_eq!(LIBRARY.map(|path| lines_with_options(&Path::new("src").join(path))).concat(), [""; 0]);
    assert!(!lines_with_options(Path::new("src/cli/hints.rs")).is_empty());
}
