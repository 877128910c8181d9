//! The debugger on a pseudo-terminal: completion, history, Ctrl-C and Ctrl-D.
#![cfg(unix)]

use crate::debug_source::compiled_kernel;
use rexpect::process::WaitStatus;
use rexpect::session::{PtySession, spawn_command};
use std::process::Command;

/// How long to wait for output before failing. Nothing else in these tests depends on time.
const TIMEOUT_MS: u64 = 120_000;
/// The line editor turns bracketed paste off once it has read a line and has given Ctrl-C back to the terminal.
const LINE_WAS_READ: &str = "\x1b[?2004l";
/// It turns bracketed paste on when it starts to read a line.
const READING: &str = "\x1b[?2004h";
const UP: &str = "\x1b[A";

struct Terminal {
    session: PtySession,
    _folder: tempfile::TempDir,
}

impl Terminal {
    fn open(folder: tempfile::TempDir, arguments: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gptx"));
        command.args(arguments.split(' ')).current_dir(&folder).env("TERM", "xterm");
        let mut terminal = Self { session: spawn_command(command, Some(TIMEOUT_MS)).unwrap(), _folder: folder };
        terminal.wait_for(READING);
        terminal
    }

    fn on_source() -> Self {
        Self::open(compiled_kernel(), "debug k.ptx --block 64 --arg out:out.bin:256 --arg u32:0x3f000000")
    }

    fn press(&mut self, keys: &str) {
        self.session.send(keys).unwrap();
        self.session.flush().unwrap();
    }

    /// Waits for `text`, and returns what was shown before it.
    #[track_caller]
    fn wait_for(&mut self, text: &str) -> String {
        self.session.exp_string(text).unwrap()
    }

    /// Presses keys and then Enter, and checks the reply.
    #[track_caller]
    fn enter(&mut self, keys: &str, wanted: &str) {
        self.press(&format!("{keys}\r"));
        self.wait_for(LINE_WAS_READ);
        let reply = self.wait_for(READING);
        assert!(reply.contains(wanted), "{keys:?}: {reply}");
    }

    #[track_caller]
    fn ends_well(mut self) {
        self.session.exp_eof().unwrap();
        assert!(matches!(self.session.process().wait().unwrap(), WaitStatus::Exited(_, 0)));
    }
}

#[test]
fn tab_completes_commands_places_and_names() {
    let mut terminal = Terminal::on_source();
    terminal.enter("tbr\tk.c\t17", "Breakpoint 1: k.cu:17 at");
    terminal.enter("b math::sq\tif thre\t== 99", "Breakpoint 2: math::square if thread == 99 at");
    terminal.enter("b DON\t", "Breakpoint 3: DONE at");
    terminal.enter("stag\tfi\t", "filled-tile[0]");
    terminal.enter("p 1+til\t[2]", "1+tile [2] = 11");
    terminal.enter("p %rd\t1", "%rd1 = ");
    terminal.enter("info br\t", "hits: 0");
    // With several candidates, the second Tab lists them.
    terminal.press("disa\t\t");
    terminal.wait_for("disable");
    terminal.wait_for("disassemble");
    terminal.enter("s\t", "=> ");
    terminal.press("qui\t\r");
    terminal.ends_well();
}

#[test]
fn history_is_recalled_and_ctrl_d_ends_the_session() {
    let mut terminal = Terminal::on_source();
    terminal.enter("print 6 * 7", "= 42");
    terminal.enter("next", "k.cu:15");
    terminal.enter("", "k.cu:16");
    terminal.enter("nonsense", "error: there is no command `nonsense`");
    terminal.enter(&UP.repeat(3), "6 * 7 = 42");
    terminal.enter("\x12nex", "k.cu:17");
    // Ctrl-C at the prompt drops the line.
    terminal.press("quit\x03");
    terminal.wait_for(READING);
    terminal.enter("history", "6  next");
    terminal.press("\x04");
    terminal.ends_well();
}

#[test]
fn ctrl_c_interrupts_an_endless_kernel_and_set_lets_it_end() {
    let folder = tempfile::tempdir().unwrap();
    let kernel = ".version 8.4\n.target sm_80\n.address_size 64
        .entry k() { .reg .pred spin; setp.eq.u32 spin, 0, 0;\nLOOP: @spin bra LOOP;\n}";
    std::fs::write(folder.path().join("k.ptx"), kernel).unwrap();
    let mut terminal = Terminal::open(folder, "debug k.ptx --block 32 --step-limit 1000000000000");
    terminal.enter("step", "@spin bra LOOP");
    for _ in 0..2 {
        terminal.press("continue\r");
        terminal.wait_for(LINE_WAS_READ);
        terminal.press("\x03");
        terminal.wait_for("Interrupted, block 0, warp 0, lane 0 (thread 0) at k.ptx:5");
        terminal.wait_for(READING);
    }
    terminal.enter("set lanes spin = 0", "");
    terminal.enter("continue", "The kernel has ended.");
    terminal.press("\x04");
    terminal.ends_well();
}
