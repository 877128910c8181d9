//! Tests that linking keeps a module's meaning. The emulator can run real calls, so the unlinked module is the oracle.

use super::*;
use crate::ptx::Library;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The names that random modules give to everything. Some are what the linker would name a register or a label.
const NAMES: [&str; 12] =
    ["a", "b", "c", "d", "r0", "r1", "a$1_2", "b$2_3", "c$1_4", "$return$1", "$return$2_", "$skip$1_"];

/// What a name means in a random module.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Register,
    /// A variable in this state space.
    Variable(&'static str),
    /// A function with one result and two parameters.
    Function,
    Label,
}

/// Writes a random module whose kernel `k` has a defined result. Each function mixes all that it reads into its
/// register `sum`, so a name that is resolved wrongly changes the result.
struct Writer {
    rng: Xoshiro256PlusPlus,
    text: String,
    scopes: Vec<Vec<(&'static str, Meaning)>>,
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| choices[self.rng.random_range(0..choices.len())])
    }

    /// Declares a random name that the innermost scope does not have yet.
    fn declare(&mut self, meaning: Meaning) -> &'static str {
        let scope = self.scopes.last().unwrap();
        let free: Vec<_> = NAMES.into_iter().filter(|name| scope.iter().all(|known| known.0 != *name)).collect();
        let name = self.pick(&free).unwrap();
        self.scopes.last_mut().unwrap().push((name, meaning));
        name
    }

    /// A random one of the visible names whose meaning is `wanted`.
    fn visible(&mut self, wanted: impl Fn(Meaning) -> bool) -> Option<(&'static str, Meaning)> {
        let innermost = |name| self.scopes.iter().flatten().rfind(|known| known.0 == name).copied();
        let names: Vec<_> = NAMES.into_iter().filter_map(innermost).filter(|known| wanted(known.1)).collect();
        self.pick(&names)
    }

    fn register(&mut self) -> &'static str {
        self.visible(|meaning| meaning == Meaning::Register).map_or("sum", |known| known.0)
    }

    /// A register or a constant.
    fn value(&mut self) -> String {
        if self.rng.random_bool(0.3) { self.rng.random_range(-3..300).to_string() } else { self.register().to_owned() }
    }

    /// Writes declarations and statements into the innermost scope.
    fn block(&mut self, depth: usize) {
        if depth > 0 && self.rng.random_bool(0.3) {
            self.scopes.last_mut().unwrap().extend([("r0", Meaning::Register), ("r1", Meaning::Register)]);
            self.text += ".reg .b32 r<2>; mov.b32 r0, 11; mov.b32 r1, sum;\n";
        }
        for _ in 0..self.rng.random_range(0..3) {
            let number = self.rng.random_range(0..1000);
            let line = match self.pick(&["u32", "s32", "b32", "b32", "b32", "local", "label"]).unwrap() {
                "label" => format!("{}:", self.declare(Meaning::Label)),
                "local" => {
                    format!(".local .u32 {0}; st.local.u32 [{0}], {number};", self.declare(Meaning::Variable("local")))
                }
                ty => format!(".reg .{ty} {0}; mov.b32 {0}, {number};", self.declare(Meaning::Register)),
            };
            self.text += &(line + "\n");
        }
        for _ in 0..self.rng.random_range(2..6) {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: usize) {
        let (to, left, right) = (self.register(), self.value(), self.value());
        let test = format!("and.b32 bit, {}, 1; setp.eq.u32 odd, bit, 1;", self.value());
        let line = match self.rng.random_range(0..10) {
            0..2 if depth < 3 => {
                self.scopes.push(Vec::new());
                let end = self.rng.random_bool(0.5).then(|| format!("END{}", self.text.len()));
                self.text += &end.as_ref().map_or("{\n".to_owned(), |end| format!("{test} @odd bra {end}; {{\n"));
                self.block(depth + 1);
                self.scopes.pop();
                self.text += &end.map_or("}\n".to_owned(), |end| format!("}} {end}:\n"));
                return;
            }
            2..6 if let Some((callee, _)) = self.visible(|meaning| meaning == Meaning::Function) => {
                let guard = self.pick(&["", "", "@odd", "@!odd"]).unwrap();
                format!("{test} {guard} call ({to}), {callee}, ({left}, {right});")
            }
            6 | 9
                if let Some((name, Meaning::Variable(space))) =
                    self.visible(|meaning| matches!(meaning, Meaning::Variable(_))) =>
            {
                let store = if space == "const" { String::new() } else { format!("st.{space}.u32 [{name}], sum;") };
                format!("ld.{space}.u32 {to}, [{name}]; {store}")
            }
            7 => format!(
                "{{ .reg .f32 real; mov.f32 real, 0f40490FDB; xor.b32 sum, sum, real; mov.b32 real, {left}; \
                 mov.f32 real, real; mov.b32 {to}, real; }}"
            ),
            8 => format!("mov.b32 bit, {left}; bfe.u32 {to}, sum, bit, 9;"),
            _ => format!("mad.lo.u32 {to}, {left}, 3, {right};"),
        };
        self.text += &format!("{line} mad.lo.u32 sum, sum, 31, {to};\n");
    }

    fn module(seed: u64) -> Source {
        const LOCALS: &str = ".reg .b32 sum, bit; .reg .pred odd;";
        let text = ".version 8.4\n.target sm_80\n.address_size 64\n".to_owned();
        let mut writer = Self { rng: Xoshiro256PlusPlus::seed_from_u64(seed), text, scopes: vec![Vec::new()] };
        for number in 1..=writer.rng.random_range(0..3) {
            let space = writer.pick(&["global", "const"]).unwrap();
            let name = writer.declare(Meaning::Variable(space));
            writer.text += &format!(".{space} .u32 {name} = {number}000;\n");
        }
        for _ in 0..3 {
            // The function has no meaning until its body ends, so that it never calls itself.
            let name = writer.declare(Meaning::Label);
            writer.scopes.push(Vec::new());
            let [result, x, y] = [(); 3].map(|()| writer.declare(Meaning::Register));
            writer.text += &format!(
                ".func (.reg .b32 {result}) {name}(.reg .u32 {x}, .reg .b32 {y}) {{\n\
                 {LOCALS} mov.b32 {result}, 1; sub.u32 sum, {x}, {y};\n"
            );
            writer.block(0);
            writer.scopes.pop();
            writer.text += &format!("add.u32 {result}, {result}, sum; ret; }}\n");
            writer.scopes[0].last_mut().unwrap().1 = Meaning::Function;
        }
        writer.text +=
            &format!(".entry k(.param .u64 buffer, .param .u32 seven) {{ {LOCALS} ld.param.u32 sum, [seven];\n");
        writer.scopes.push(Vec::new());
        (0..2).for_each(|_| writer.block(0));
        writer.text += ".reg .u64 out; ld.param.u64 out, [buffer]; st.global.u32 [out], sum; }";
        Source::new("k.ptx", writer.text)
    }
}

fn link(source: &Source) -> Source {
    Library::default().link(source).unwrap_or_else(|error| panic!("{error}\n{}", source.text))
}

/// The first word of the buffer, after one thread has run the kernel.
fn result(source: &Source) -> u32 {
    let prepared = launch(source, Geometry::linear(1, 1, 0), Options::FAST);
    let (grid, global) = prepared.unwrap_or_else(|error| panic!("{error}\n{}", source.text));
    grid.run(&global).unwrap_or_else(|fault| panic!("{fault}\n{}", source.text));
    contents(&global)[0]
}

#[test]
fn random_modules_give_the_same_result_linked_and_unlinked() {
    let mut with_inlining = 0;
    for source in (0..500).map(Writer::module) {
        let linked = link(&source);
        assert_eq!(result(&linked), result(&source), "{}\n{}", source.text, linked.text);
        with_inlining += usize::from(linked.text.contains("@inline"));
    }
    assert!(with_inlining > 150, "{with_inlining}");
}

/// Each row has declarations, a kernel's body, and the value that the body leaves in `r`.
const CASES: &[(&str, &str, u32)] = &[
    // A family of registers, a parameter and a label each hide a variable that the callee names.
    (".global .u32 v3 = 5; .func (.reg .u32 z) f() { ld.global.u32 z, [v3]; }", ".reg .u64 v<8>; call (r), f;", 5),
    (".const .u32 seven = 6; .func (.reg .u32 z) f() { ld.const.u32 z, [seven]; }", "call (r), f;", 6),
    (".global .u32 v = 4; .func (.reg .u32 z) f() { ld.global.u32 z, [v]; }", "v: call (r), f;", 4),
    // A shared variable hides another.
    (
        ".shared .u32 v; .func f(.reg .u32 z) { st.shared.u32 [v], z; }",
        "{ .shared .u32 v; st.shared.u32 [v], 1; call f, (8); ld.shared.u32 a, [v]; } ld.shared.u32 b, [v]; \
         mad.lo.u32 r, a, 10, b;",
        18,
    ),
    // A register hides a function whose address the callee takes, or a special register that it reads.
    (
        ".func g() {} .func (.reg .u64 z) f() { mov.u64 z, g; }",
        "{ .reg .u64 g; mov.u64 g, 1; call (x), f; } mov.u64 y, g; set.eq.u32.u64 r, x, y;",
        u32::MAX,
    ),
    (".func (.reg .u32 z) f() { mov.u32 z, %laneid; }", ".reg .u32 %laneid; mov.u32 %laneid, 9; call (r), f;", 0),
    // The callee has a label and a register of one name.
    (
        ".func (.reg .u32 z) f(.reg .u32 n) { .reg .pred e; setp.eq.u32 e, n, 9; { l: { z: @e bra z; } } mov.u32 z, 3; }",
        "call (r), f, (tid);",
        3,
    ),
    (
        ".func (.reg .u32 z) f(.reg .u32 n) { add.u32 z, n, 1; }",
        ".param .u32 n; st.param.u32 [n], 4; call (r), f, (n);",
        5,
    ),
    // Constants and registers keep their types.
    (
        ".func (.reg .f32 z) f(.reg .f32 n) { mov.f32 z, n; }",
        ".reg .f32 v; call (v), f, (0f3F800000); mov.b32 r, v;",
        0x3F80_0000,
    ),
    (".func (.reg .b32 z) f() { mov.f32 z, 0d4000000000000000; }", "call (r), f;", 0x4000_0000),
    (".func (.reg .b32 z) f(.reg .b32 n) { rcp.approx.f32 z, n; }", "call (r), f, (0x40000000);", 0x3F00_0000),
    (
        ".func (.reg .b32 z) f(.reg .b32 n) { add.u32 z, n, 1; }",
        ".reg .f32 v; mov.b32 v, 2; call (v), f, (v); mov.b32 r, v;",
        3,
    ),
    (
        ".func (.reg .u32 z) f() { mov.u32 z, (-1U >> 60) + 0xFFFFFFFFFFFFFFFF / (1 << 62) + (-8 >> 1U); }",
        "call (r), f;",
        14,
    ),
    (".func (.reg .u32 z) f() { selp.u32 z, 5, 6, 2; }", "call (r), f;", 5),
    (
        ".func (.reg .u32 z) f(.reg .u32 n) { ld.shared.u32 z, [n]; }",
        ".shared .u32 v; st.shared.u32 [v], 2; call (r), f, (0);",
        2,
    ),
    // These instructions do not accept every constant, and a variable only with an offset.
    (
        ".func (.reg .u32 z) f(.reg .u32 n, .reg .u32 t) { .reg .pred e; setp.eq.u32 e, t, 9; @e bar.sync n, n; \
         setp.ne.u32 e, n, 0; vote.sync.ballot.b32 z, e, 1; }",
        "call (r), f, (20, tid);",
        1,
    ),
    (".shared .u32 v; .func (.reg .u32 z) f() { sub.u32 z, v + 4, v + 0; }", "call (r), f;", 4),
    (
        ".func (.reg .u32 z) f(.reg .b32 n) { .reg .b64 v; mov.b64 v, {n, %tid.x}; mov.b64 v, {n, 0f3F800000}; \
         cvt.u32.u64 z, v; }",
        "call (r), f, (3);",
        3,
    ),
    // Only a list of targets names `g`.
    (
        ".func (.reg .u32 z) f() { mov.u32 z, 1; } .func (.reg .u32 z) g() { mov.u32 z, 2; }",
        "mov.u64 x, f; T: .calltargets f, g; call (r), x, T;",
        1,
    ),
];

/// Functions that call each other 60 deep. Each adds 1, after a branch that cannot be decided at link time.
fn deep_calls() -> Source {
    let function = |level: usize| {
        let call = level.checked_sub(1).map_or("mov.u32 z, n;".to_owned(), |below| format!("call (z), f{below}, (n);"));
        format!(
            ".func (.reg .u32 z) f{level}(.reg .u32 n) {{ .reg .pred e; {call} \
             setp.eq.u32 e, n, 9; @e ret; add.u32 z, z, 1; }}"
        )
    };
    source(&String::from_iter((0..60).map(function)), "call (r), f59, (tid);")
}

/// A function that names a variable which is declared after the function's caller.
fn late_variable() -> Source {
    let early = source(".func (.reg .u32 z) f();", "call (r), f;").text;
    Source::new("k.ptx", format!("{early} .global .u32 v = 12; .func (.reg .u32 z) f() {{ ld.global.u32 z, [v]; }}"))
}

#[test]
fn names_and_constants_keep_their_meaning() {
    let cases = CASES.iter().map(|&(declarations, body, wanted)| (source(declarations, body), wanted));
    for (source, wanted) in cases.chain([(late_variable(), 12), (deep_calls(), 60)]) {
        assert_eq!([result(&source), result(&link(&source))], [wanted; 2], "{}", source.text);
    }
}

#[test]
#[ignore = "needs ptxas 12.4 on the PATH"]
fn ptxas_accepts_the_modules_linked_and_unlinked() {
    let cases = CASES.iter().map(|(declarations, body, _)| source(declarations, body));
    for source in cases.chain([late_variable(), deep_calls()]).chain((0..50).map(Writer::module)) {
        for text in [link(&source), source] {
            assert_eq!(ptxas(&text), Ok(()), "{}", text.text);
        }
    }
}
