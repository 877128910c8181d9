//! Where results go, and how a command ends: streams, protected files, signals, closed pipes and a lack of memory.
#![cfg(target_os = "linux")]

use crate::common::*;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// A command that prints [`RESULT`].
const NTT: &str = "gptx ntt x.txt --log-n 1";
const RESULT: &str = "5\n1\n";

/// A kernel with two buffers, in which all threads race to write their numbers.
const RACE: &str = ".version 8.4\n.target sm_80\n.address_size 64
.visible .entry k(.param .u64 first, .param .u64 second) {
    .reg .u64 address;
    .reg .u32 thread;
    ld.param.u64 address, [first];
    mov.u32 thread, %tid.x;
    st.global.u32 [address], thread;
}";
const RUN: &str = "gptx run race.ptx --backend emu --grid 1 --block 64";

fn folder() -> TempDir {
    let folder = edited_normalize("wrong.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    fs::write(folder.path().join("x.txt"), "3 2").unwrap();
    fs::write(folder.path().join("race.ptx"), RACE).unwrap();
    folder
}

/// A shell that runs `script` in `folder`, with the two commands on its path.
fn shell(folder: &TempDir, script: &str) -> Command {
    let programs = Path::new(env!("CARGO_BIN_EXE_gptx")).parent().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(folder).env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn script(folder: &TempDir, script: &str) -> assert_cmd::Command {
    shell(folder, script).into()
}

fn file_count(folder: &TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn a_stream_is_written_in_place_and_the_file_behind_it_stays() {
    let folder = folder();
    output(&mut script(&folder, "ln -s /dev/stdout link; ln -s link link2; ln -s /dev/fd fds"), 0);
    for name in
        ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/../dev/stdout", "link2", "fds/1", "/dev/fd/7 7>&1"]
    {
        let run = format!("{{ echo before; {NTT} -o {name}; echo after; }}");
        let twice = output(&mut script(&folder, &format!("{run} >log; {run} >>log; cat log")), 0);
        assert_eq!(twice, format!("before\n{RESULT}after\n").repeat(2), "{name}");
        assert_eq!(output(&mut script(&folder, &format!("{NTT} -o {name} | cat")), 0), RESULT, "{name}");
    }
    let log = output(&mut script(&folder, &format!("{NTT} -o /dev/stderr 2>log; cat log")), 0);
    assert!(log.starts_with("back end:") && log.contains(&format!("\n{RESULT}time:")), "{log}");
    let of_the_shell = format!("exec 7>log; echo before >&7; {NTT} -o /proc/$$/fd/7; cat log");
    assert_eq!(output(&mut script(&folder, &of_the_shell), 0), format!("before\n{RESULT}"));
    let through_a_fifo = format!("mkfifo fifo; cat fifo & {NTT} -o fifo; wait; test -p fifo");
    assert_eq!(output(&mut script(&folder, &through_a_fifo), 0), RESULT);

    refuses(&mut script(&folder, &format!("{NTT} -o /dev/fd/9 9>&-")), 2, "that descriptor is not open");
    refuses(&mut script(&folder, &format!("{NTT} -o /dev/stdin <x.txt")), 2, "is not open for writing");
    assert_eq!(fs::read_to_string(folder.path().join("x.txt")).unwrap(), "3 2");
}

#[test]
fn a_link_stays_a_link_and_a_file_keeps_its_permissions() {
    let steps =
        format!("ln -s new link; {NTT} -o link; chmod 640 new; {NTT} -o link; test -L link && stat -c %a new; cat new");
    assert_eq!(output(&mut script(&folder(), &steps), 0), format!("640\n{RESULT}"));
    refuses(&mut script(&folder(), &format!("ln -s loop loop; {NTT} -o loop")), 2, "cannot write loop");
}

#[test]
fn a_read_only_file_is_not_overwritten() {
    let folder = folder();
    output(&mut script(&folder, "echo precious >kept.md; chmod 444 kept.md; ln -s kept.md link"), 0);
    for command in [
        format!("{NTT} -o kept.md"),
        format!("{NTT} -o link"),
        format!("{RUN} --arg out:o.bin:8 --arg out:kept.md:8"),
        "gptx profile ntt32 --plot kept.md".into(),
        "gptx bench all --quick --report kept".into(),
        "tester 1 1 -o kept.md".into(),
    ] {
        refuses(&mut script(&folder, &command), 2, "it is read-only");
    }
    assert_eq!(fs::read_to_string(folder.path().join("kept.md")).unwrap(), "precious\n");
    assert_eq!(file_count(&folder), 5);
}

#[test]
fn two_outputs_may_not_be_one_file() {
    let folder = folder();
    output(&mut script(&folder, "echo old >old; ln old hard; ln -s old soft; ln -s new dangling; ln -s . here"), 0);
    let files = file_count(&folder);
    for command in [
        format!("{RUN} --arg out:new:8 --arg out:new:8"),
        format!("{RUN} --arg out:new:8 --arg inout:old:./here/new"),
        format!("{RUN} --arg out:$PWD/new:8 --arg in:old -o dangling"),
        format!("{RUN} --arg out:hard:8 --arg out:soft:8"),
        format!("{RUN} --arg out:old:8 --arg in:old >>hard"),
        format!("{RUN} --arg out:old:8 --arg in:old -o /dev/fd/7 7>>old"),
        format!("{NTT} --json -o old >>old"),
        "gptx profile ntt32 --plot new -o ./new".into(),
        "gptx bench all --quick --report new -o new.json".into(),
        "tester 1 1 --analyze --plot soft -o old".into(),
    ] {
        refuses(&mut script(&folder, &command), 2, "two outputs name the same file");
    }
    assert_eq!((fs::read_to_string(folder.path().join("old")).unwrap(), file_count(&folder)), ("old\n".into(), files));
    output(&mut script(&folder, &format!("{RUN} --arg out:/dev/null:8 --arg out:/dev/null:8 -o /dev/null")), 0);
    output(&mut script(&folder, &format!("{RUN} --arg inout:old:old --arg in:old")), 0);
}

/// Starts a long transform into `y.bin`, and sends it `signals` once its temporary file exists. Returns the signal that
/// ended it.
fn interrupt(folder: &TempDir, preparation: &str, signals: &[&str]) -> Option<i32> {
    let files = file_count(folder);
    let command = format!("ulimit -c 0; {preparation} gptx ntt long.bin --log-n 10 --backend emu -o y.bin");
    let mut child = shell(folder, &command).stderr(Stdio::null()).spawn().unwrap();
    while file_count(folder) == files && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    for signal in signals {
        output(&mut script(folder, &format!("kill -s {signal} {}", child.id())), 0);
    }
    let signal = child.wait().unwrap().signal();
    assert_eq!(file_count(folder), files, "{signals:?}");
    assert_eq!(fs::read_to_string(folder.path().join("y.bin")).unwrap(), "old");
    signal
}

#[test]
fn a_signal_ends_the_command_and_leaves_no_temporary_file() {
    let folder = folder();
    File::create(folder.path().join("long.bin")).unwrap().set_len(1 << 32).unwrap();
    fs::write(folder.path().join("y.bin"), "old").unwrap();
    // The tests may themselves have been started with some signals ignored.
    for (name, number) in [("HUP", 1), ("INT", 2), ("QUIT", 3), ("ALRM", 14), ("TERM", 15)] {
        assert_eq!(interrupt(&folder, "exec env --default-signal", &[name]), Some(number));
    }
    assert_eq!(interrupt(&folder, "trap '' HUP; exec", &["HUP", "TERM"]), Some(15), "an ignored signal stays ignored");
}

#[test]
fn a_failed_verdict_keeps_status_1_when_the_pipe_has_closed() {
    let folder = folder();
    let race = "race.ptx --grid 1 --block 64 --arg out:/dev/stdout:8 --arg in:x.txt";
    for (command, status) in [
        (format!("gptx run --check {race}"), 1),
        (format!("gptx run --check {race} --json -o /dev/stdout"), 1),
        (format!("gptx bounds {race}"), 1),
        (format!("gptx compare {race} --ptx race.ptx"), 1),
        ("gptx diff ntt32 --replace normalize=wrong.ptx".into(), 1),
        ("gptx selftest normalize --count 1000 --replace normalize=wrong.ptx".into(), 1),
        ("gptx selftest normalize --count 1000".into(), 0),
        (NTT.into(), 0),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = shell(&folder, &command).stderr(closed.try_clone().unwrap()).stdout(closed).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{command}");
    }
}

#[test]
fn running_out_of_memory_is_status_3() {
    let folder = folder();
    File::create(folder.path().join("large.bin")).unwrap().set_len(1 << 30).unwrap();
    let files = file_count(&folder);
    // The commands plan for a limit of address space. They learn of a limit of data only when an allocation fails.
    for (limit, command, cause) in [
        ("-v", "tester 100000 1 --backend cpu", "too little host memory: the job needs 781.25 MiB"),
        ("-v", "gptx hash large.bin", "too little host memory: the job needs 2.00 GiB"),
        ("-v", "yes 1234567 | gptx hash - --format bin", "too little host memory"),
        ("-d", "tester 20000 1 --backend cpu", "too little host memory: a request for 163840000 more bytes"),
        ("-d", "gptx ntt large.bin --log-n 10 --backend cpu -o y.bin", "too little host memory: a request for"),
        ("-d", "RAYON_NUM_THREADS=200 tester 1 1 --backend cpu", "too little host memory"),
    ] {
        let kilobytes = if limit == "-v" { 500_000 } else { 60_000 };
        let limited = format!("export RAYON_NUM_THREADS=2; ulimit {limit} {kilobytes}; {command}");
        refuses(&mut script(&folder, &limited), 3, cause);
        assert_eq!(file_count(&folder), files, "{command}");
    }
}
