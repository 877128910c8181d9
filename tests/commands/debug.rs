//! Tests of `gptx debug`, which run scripts against a small kernel.

use crate::common::*;
use std::fs;

const KERNEL: &str = ".version 8.4
.target sm_80
.address_size 64
.func (.param .b32 result) twice (.param .b32 given) {
    .reg .u32 n;
    ld.param.u32 n, [given];
    add.u32 n, n, n;
    st.param.u32 [result], n;
}
.visible .entry k(.param .u64 out) {
    .shared .align 4 .u32 cells[64];
    .reg .u32 t, b, at, sum, i; .reg .u64 to; .reg .pred more; .param .b32 in, back;
    mov.u32 t, %tid.x;
    mov.u32 b, %ctaid.x;
    mov.u32 at, cells; mad.lo.u32 at, t, 4, at;
    st.shared.u32 [at], t;
    bar.sync 0;
    mov.u32 sum, -70; mov.u32 i, 0;
LOOP:
    add.cc.u32 sum, sum, t;
    add.u32 i, i, 1;
    setp.lt.u32 more, i, 3;
    @more bra LOOP;
    st.param.u32 [in], sum;
    call (back), twice, (in);
    ld.param.u32 sum, [back];
    ld.param.u64 to, [out]; mad.lo.u32 t, b, 64, t; mad.wide.u32 to, t, 4, to;
    st.global.u32 [to], sum;
}";

/// A debugger command for [`KERNEL`] with an output buffer of `bytes` bytes, and the folder that it runs in.
fn session(bytes: u32) -> (tempfile::TempDir, assert_cmd::Command) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), KERNEL).unwrap();
    let mut command = gptx(&format!("debug k.ptx --grid 2 --block 64 --arg out:out.bin:{bytes} --script -"));
    command.current_dir(&folder);
    (folder, command)
}

/// Runs a script in a debugger. Each step is a command, and text that its reply must contain. A step with no text must
/// only succeed.
#[track_caller]
pub fn expect_replies(debugger: &mut assert_cmd::Command, steps: &[(&str, &str)]) {
    let script: String = steps.iter().map(|(command, _)| format!("{command}\r\n\n# a comment\n")).collect();
    let transcript = json(debugger.write_stdin(script), 0);
    for ((command, wanted), done) in steps.iter().zip(0..) {
        let reply = transcript["commands"][done]["reply"].as_str().unwrap();
        assert!(reply.contains(wanted), "step {done}, `{command}`: {reply}");
    }
}

#[track_caller]
fn expect(steps: &[(&str, &str)]) {
    expect_replies(&mut session(512).1, steps);
}

#[test]
fn it_steps_by_instruction_and_by_line_and_into_calls() {
    expect(&[
        ("where", "(thread 0) at k.ptx:13\n    mov.u32 t, %tid.x;"),
        ("step 3", "mad.lo.u32 at, t, 4, at;"),
        ("s", "k.ptx:16"),
        ("next 2", "(thread 0) at k.ptx:18"),
        ("x/2dw cells + 4 * 62", "shared memory at cells + 248:  62  63"),
        ("until 25", "call (back)"),
        ("step", "k.ptx:6"),
        ("bt", "#0  in twice\n#1  in k at k.ptx:25\n"),
        ("finish", "k.ptx:26"),
        ("restart", "k.ptx:13"),
        ("until 25", "k.ptx:25"),
        ("NEXT", "k.ptx:26"),
        ("step 99", "(thread 0) has exited"),
        ("x/1dw out", "global memory at out + 0:  -140"),
        ("history", "   2  step 3\n"),
    ]);
}

#[test]
fn a_breakpoint_finds_its_thread_and_each_iteration_of_a_loop() {
    expect(&[
        ("break LOOP if i == 2 && block == 1 && thread == 37", "Breakpoint 1"),
        ("continue", "Breakpoint 1, block 1, warp 1, lane 5 (thread 37) at k.ptx:20"),
        ("print sum, 2 * t - 1", "sum = 4 (0x00000004)\n2 * t - 1 = 73"),
        ("carry", "carry = 1 (after a subtraction, 1 means no borrow)\nlanes 0 to 31: 00011111"),
        ("lanes/d sum", "lane  0:  -6  -4  -2   0   2   4   6   8\n"),
        ("limbs 1 2 3 -1", "= 0002FF0002000101, limbs [1, 2, 3, -1]"),
        ("continue", "The kernel has ended."),
        ("delete 1", ""),
        ("tbreak k.ptx:21", "Breakpoint 2"),
        ("b 22", "Breakpoint 3"),
        ("run", "Breakpoint 2, block 0, warp 0"),
        ("c", "Breakpoint 3"),
        ("c", "Breakpoint 3, block 0, warp 0"),
        ("p i", "i = 2"),
        ("info breakpoints", "3   22 at k.ptx:22; hits: 2\n"),
    ]);
}

#[test]
fn the_chosen_warp_goes_first_even_after_a_barrier() {
    expect(&[
        ("block 1", "block 1, warp 0"),
        ("thread 35", "warp 1, lane 3"),
        ("break LOOP", ""),
        ("continue", "block 1, warp 1, lane 3 (thread 35) at k.ptx:20"),
        ("info warps", "  warp 0  32 lanes 0xffffffff  ready at k.ptx:18\n* warp 1"),
        ("info registers", "t = 35 (0x00000023)\nb = 1"),
        ("list", "=> 20        add.cc.u32"),
    ]);
}

#[test]
fn a_watchpoint_names_the_thread_that_wrote() {
    expect(&[
        ("watch/w shared 4 * 40", "4 bytes of shared memory at cells + 160"),
        ("watch/w arg0 + 4 * 100", "global memory at out + 400"),
        ("continue", "new 40 (0x28)\n  by k.ptx:16\n    st.shared.u32 [at], t;\nNow in block 0, warp 1, lane 8"),
        (
            "continue",
            "old 0 (0x0)\n  new 76 (0x4c)\n  by k.ptx:28\n    st.global.u32 [to], sum;\nNow in block 1, warp 1, lane 4",
        ),
    ]);
}

#[test]
fn the_state_can_be_inspected_after_a_fault() {
    expect_replies(
        &mut session(500).1,
        &[("continue", "offset 500 of a buffer of 500 bytes\nIn block 1, warp 1, lane 29"), ("print t", "t = 125")],
    );
}

#[test]
fn set_changes_what_the_kernel_computes() {
    expect(&[
        ("until LOOP", "k.ptx:20"),
        ("set lanes sum = 1000 * lane", ""),
        ("set var i = 2", ""),
        ("set cells[63] = -1", ""),
        ("set/b [cells + 249] = 1", ""),
        ("x/2dw cells + 248", "318   -1"),
        ("until 23", "@more bra LOOP"),
        ("lanes more", "lane  0:  0  1  1"),
        ("set lanes more = 0", ""),
        ("set carry = 1", ""),
        ("carry", "lanes 0 to 31: 10000"),
        ("set to = 0x123456789", ""),
        ("print/x to", "0x0000000123456789"),
        ("set/f sum = 2", ""),
        ("print/x sum", "0x40000000"),
        ("set sum = -4", ""),
        ("continue", "The kernel has ended."),
        ("x/3dw out", "-8  2002  4004"),
    ]);
}

#[test]
fn breakpoints_can_be_disabled_and_ignored() {
    expect(&[
        ("break LOOP", "Breakpoint 1"),
        ("watch/w arg0", "Watchpoint 2"),
        ("break 28", "Breakpoint 3"),
        ("ignore 1 2", "Breakpoint 1 ignores its next 2 hits."),
        ("disable 2-3", ""),
        (
            "info breakpoints",
            "hits: 0; ignores the next 2\n2   4 bytes of global memory at out + 0; hits: 0; disabled\n",
        ),
        ("continue", "Breakpoint 1"),
        ("print i", "i = 2"),
        ("info breakpoints", "k.ptx:20; hits: 3\n"),
        ("disable", ""),
        ("continue", "The kernel has ended."),
        ("enable 2", ""),
        ("run", "Watchpoint 2"),
        ("ignore 2 1", "Watchpoint 2 ignores its next hit."),
        ("run", "The kernel has ended."),
        ("break LOOP if cells[2 * thread] == 1", ""),
        ("run", "The condition of breakpoint 4 failed: there is no element 64"),
    ]);
}

#[test]
fn displays_are_shown_at_every_stop_where_they_have_a_value() {
    expect(&[
        ("until LOOP", ""),
        ("display/d i", "1: i = 0\n"),
        ("display/2dw cells + 4", "2: shared memory at cells + 4:  1  2\n"),
        ("step 2", "i, 3;\n1: i = 1\n2: shared"),
        ("until twice", "[given];\n2: shared"),
        ("disable display 1", ""),
        ("info display", "1: display/d i; disabled\n2: display/2dw cells + 4\n"),
        ("finish", "[back];\n2: shared"),
        ("enable display", ""),
        ("undisplay 2", ""),
        ("info breakpoints", "1: display/d i\n"),
        ("thread 1", "[back];\n1: i = 3\n"),
    ]);
}

#[test]
fn next_and_finish_count_the_depth_of_recursion() {
    let kernel = ".version 8.4\n.target sm_80\n.address_size 64
.func down(.param .b32 given) {
    .reg .u32 n; .reg .pred deeper; .param .b32 less;
    ld.param.u32 n, [given]; setp.ne.u32 deeper, n, 0; sub.u32 n, n, 1; st.param.u32 [less], n;
    @deeper call down, (less);
    add.u32 n, n, 1;
}
.entry k() { .param .b32 depth; st.param.u32 [depth], 3; call down, (depth);
    ret;
}";
    let steps = [
        ("tbreak 7 if n == 0", ""),
        ("continue", "k.ptx:7"),
        ("next", "k.ptx:8"),
        ("print n", "n = 0 "),
        ("where", "#0  in down\n#1  in down at k.ptx:7\n#2  in down at k.ptx:7\n#3  in k at k.ptx:10\n"),
        ("up", "#1  in down"),
        ("finish", "k.ptx:8"),
        ("print n", "n = 2 "),
        ("finish", "k.ptx:11"),
    ];
    with("k.ptx", kernel, "debug --block 2", |debugger| expect_replies(debugger, &steps));
}

#[test]
fn help_lists_every_command_and_a_bad_one_names_its_line() {
    expect(&[("help", "watch [/SIZE] ADDRESS"), ("help br", "A condition compares"), ("INFO Args", "arg0")]);
    for (command, cause) in [
        ("jump 5", "there is no command `jump`"),
        ("wa", "could be watch or warp"),
        ("break NOWHERE", "there is no code at `NOWHERE`"),
        ("break LOOP if q == 1", "`q` is not a number"),
        ("warp 2", "the threads 0 to 63"),
        ("block 2", "the blocks are 0 to 1"),
        ("x/999xw cells", "that memory has 256 bytes"),
        ("stage", "marks no stage"),
        ("continue 3", "`continue` takes no argument"),
        ("set t", "`set TARGET = VALUE`"),
        ("set t = 0x100000000", "does not fit a .u32"),
        ("set more = 2", "does not fit a .pred"),
        ("set lane = 2", "`lane` cannot be changed"),
        ("set/w to = 2", "write `[to]`"),
        ("set [arg0] = 2", "give the size"),
        ("set/w [arg0 + 512] = 2", "offset 512 of a buffer of 512 bytes"),
        ("print (t + ", "expected a number or a name"),
        (&format!("print {}t", "(".repeat(100_000)), "nests at most"),
        ("display q", "`q` is not a number"),
        ("undisplay 1", "there is no display 1"),
        ("disable 1", "there is no breakpoint 1"),
        ("ignore 1", "a breakpoint's number and a count"),
        ("c ; print t", "a line holds one command"),
    ] {
        let (_folder, mut debugger) = session(512);
        let run = debugger.write_stdin(format!("step\n{command}\nstep\n")).assert().code(2);
        let stderr = str::from_utf8(&run.get_output().stderr).unwrap();
        assert!(stderr.contains("-:2: ") && stderr.contains(cause), "{stderr}");
    }
}
