//! What the tests of the two commands share.

use assert_cmd::Command;
use sha2::{Digest, Sha256};
use winter_crypto::{Hasher, hashers::Rp64_256};
use winter_math::fields::f64::BaseElement;

/// SHA-256 of the output of the original tester, yrrid/GoldilocksNTT 43d3b27.
pub const DIGESTS: [(&str, &str); 4] = [
    ("1 1", "6e3b3d31ac4717831e7c1d7934449b6dbd2fb7ab4836c13a9f6158e90ef47d63"),
    ("64 3", "be3109979b0b475c61f900f80a270d8fb84fff7e10bb633d0ae72b0640f0bc27"),
    ("1024 10", "e44da7ee94b349801b6d1ea5c10590b55927902c2cd470c75ab9314a3c96e9f2"),
    ("3072 100", "a797581fe8fb04f2fdae8faf4634ffe558c600b6cd33046fab6cdb46cd6fba00"),
];

fn command(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace());
    command
}

pub fn tester(arguments: &str) -> Command {
    command(env!("CARGO_BIN_EXE_tester"), arguments)
}

pub fn gptx(arguments: &str) -> Command {
    command(env!("CARGO_BIN_EXE_gptx"), arguments)
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The standard output of a run that ends with `status`.
#[track_caller]
pub fn output(command: &mut Command, status: i32) -> String {
    String::from_utf8(command.assert().code(status).get_output().stdout.clone()).unwrap()
}

#[track_caller]
pub fn json(command: &mut Command, status: i32) -> serde_json::Value {
    serde_json::from_str(&output(command.arg("--json"), status)).unwrap()
}

/// Checks that a run ends with `status`, says `cause`, and writes no result.
#[track_caller]
pub fn refuses(command: &mut Command, status: i32, cause: &str) {
    command.assert().code(status).stdout("").stderr(predicates::str::contains(cause));
}

/// A folder that holds `file`: the shipped normalize, with `old` changed to `new`.
pub fn edited_normalize(file: &str, old: &str, new: &str) -> tempfile::TempDir {
    let (folder, text) = (tempfile::tempdir().unwrap(), include_str!("../../ptx/limbs/normalize.ptx"));
    assert!(text.contains(old));
    std::fs::write(folder.path().join(file), text.replace(old, new)).unwrap();
    folder
}

/// The instruction that finds the last correction, and one that leaves it out.
pub const NO_CORRECTION: [&str; 2] = ["addc.u32 fix, 0xFFFFFFFF, 0;", "mov.u32 fix, 0;"];

pub type Rp64Digest = <Rp64_256 as Hasher>::Digest;

/// As the commands print them.
pub fn lines(digests: impl IntoIterator<Item = Rp64Digest>) -> String {
    let line = |digest: Rp64Digest| {
        <[BaseElement; 4]>::from(digest).map(|word| format!("{:016X}", word.as_int())).join(" ") + "\n"
    };
    digests.into_iter().map(line).collect()
}

/// Runs a command in a folder that has this one file.
pub fn with(file: &str, content: impl AsRef<[u8]>, arguments: &str, judge: impl FnOnce(&mut assert_cmd::Command)) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file), content).unwrap();
    judge(gptx(arguments).arg(file).current_dir(&folder));
}

pub fn gives(file: &str, content: impl AsRef<[u8]>, arguments: &str, expected: &str) {
    with(file, content, arguments, |command| assert_eq!(output(command, 0), expected, "{file}: {arguments}"));
}
