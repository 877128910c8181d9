//! Tests that several modules become one, whatever their order.

use super::syntax::outcome;
use super::*;
use crate::ptx::{Library, join, loadable};

/// Each row has the declarations and the body of the kernel's module, a second module, and the kernel's result.
const CASES: &[(&str, &str, &str, u32)] = &[
    (
        ".extern .func (.param .b32 z) f(.param .b32 n);",
        ".param .b32 z, n; st.param.b32 [n], 4; call (z), f, (n); ld.param.b32 r, [z];",
        ".visible .func (.param .b32 z) f(.param .b32 n) // doubles\n{ .reg .b32 v; ld.param.b32 v, [n]; \
         add.u32 v, v, v; st.param.b32 [z], v; }",
        8,
    ),
    // A call needs no prototype, and a definition takes the linkage of its own.
    ("", "call (r), f;", ".visible .func (.reg .u32 z) f(); .func (.reg .u32 z) f() { mov.u32 z, 2; }", 2),
    // The declarations need not have the same type, and may share a statement with others.
    (
        ".extern .const .b8 u[], t[], w[]; .visible .global .u32 own = 1;",
        "ld.const.u32 r, [t + 4];",
        ".visible .const .u32 t[] = {1, 7}; .extern .global .u32 own;",
        7,
    ),
    // Two variables point at each other.
    (
        ".extern .global .u64 n[2]; .visible .global .u64 m[2] = {generic(n), 5};",
        "ld.global.u64 x, [m]; ld.u64 x, [x]; ld.u32 r, [x + 8];",
        ".extern .global .u64 m[2]; .visible .global .u64 n[2] = {generic(m), 6};",
        5,
    ),
    // Internal names clash with each other, with external ones, with a register and with an instruction.
    (
        ".global .u32 v3 = 1; .func (.reg .u32 z) ret() { ld.global.u32 z, [v3]; ret; } \
         .extern .func (.reg .u32 z) f();",
        "call (a), ret; call (b), f; mad.lo.u32 r, a, 100, b;",
        ".global .u32 v3 = 20; .global .u64 at = generic(v3); \
         .func (.reg .u32 z) ret() { .reg .u32 v<4>; mov.u32 v3, 3; mov.u32 z, v3; ret; } \
         .visible .func (.reg .u32 z) f() { .reg .u64 x; .reg .u32 y; \
         .global .u64 own = generic(v3), again = generic(at); \
         ld.global.u64 x, [own]; ld.u32 y, [x]; call (z), ret; add.u32 z, z, y; }",
        123,
    ),
    (".global .u32 v = 1;", "ld.global.u32 r, [v];", ".visible .global .u32 v = 2;", 1),
    // A strong definition beats a weak one, of which one copy stays, and the larger common variable wins.
    (
        ".weak .func (.reg .u32 z) f() { mov.u32 z, 1; }",
        "call (r), f;",
        ".visible .func (.reg .u32 z) f() { mov.u32 z, 2; }",
        2,
    ),
    (
        ".weak .shared .u32 v; .weak .entry e() {} .extern .func f();",
        "call f; ld.shared.u32 r, [v];",
        ".weak .shared .u32 v; .weak .entry e() {} .visible .func f() { st.shared.u32 [v], 3; }",
        3,
    ),
    (
        ".common .global .u32 v[1];",
        "st.global.u32 [v + 4096], 4; ld.global.u32 r, [v + 4096];",
        ".common .global .u32 v[2000];",
        4,
    ),
    // Both modules name the same dynamic shared memory.
    (
        ".extern .shared .align 4 .b8 s[]; .extern .func f();",
        "call f; ld.shared.u32 r, [s];",
        ".extern .shared .align 16 .u32 s[]; .visible .func f() { st.shared.u32 [s], 6; }",
        6,
    ),
    // One module exports an alias of an internal function, whose name the other has too.
    (
        ".func g() {} .extern .func (.reg .u32 z) f();",
        "call g; call (r), f;",
        ".func (.reg .u32 z) g() { mov.u32 z, 9; } .visible .func (.reg .u32 z) f(); .alias f, g;",
        9,
    ),
];

fn library(text: &str) -> Source {
    Source::new("library.ptx", format!(".version 7.0\n.target sm_80\n.address_size 64\n{text}"))
}

/// The two modules, joined in each order and linked.
fn joined(kernel: Source, other: Source) -> [Result<Source, String>; 2] {
    [[kernel.clone(), other.clone()], [other, kernel]].map(|sources| {
        join(&sources).and_then(|joined| Library::default().link(&joined)).map_err(|error| error.to_string())
    })
}

#[test]
fn names_are_resolved_in_any_order() {
    for &(declarations, body, other, wanted) in CASES {
        for text in joined(source(declarations, body), library(other)).map(Result::unwrap) {
            assert_eq!(outcome(&text), Ok(wanted), "{}", text.text);
            assert!(text.text.starts_with(".version 8.4\n.target sm_90\n"));
        }
    }
    let only = source("", "");
    assert_eq!(join(std::slice::from_ref(&only)).unwrap().text, only.text);
}

#[test]
fn a_conflict_names_both_places() {
    for (declarations, other, wanted) in [
        (".visible .global .u32 v;", ".visible .global .u32 v;", "`v` is defined twice"),
        (".visible .func v() {}", ".visible .func v() {}", "`v` is defined twice"),
        (".extern .global .u32 v[4];", ".visible .global .u32 v[3];", "16 bytes here, but a `.global` variable of 12"),
        (".extern .const .u32 v;", ".visible .global .u32 v;", "a `.const` variable"),
        (".extern .func v(.param .b32 n);", ".visible .func v(.param .b64 n) {}", "parameters of [4] bytes"),
        (".extern .func v();", ".visible .global .u32 v;", "`v` is a function"),
    ] {
        for message in joined(source(declarations, ""), library(other)).map(Result::unwrap_err) {
            assert!([wanted, "k.ptx:1", "library.ptx:4"].iter().all(|part| message.contains(part)), "{message}");
        }
    }
}

#[test]
fn messages_point_into_the_users_files() {
    let inlined = ".func (.reg .u32 z) one() {\nmov.u32 z, 1;\n}\n.visible .func f() { .reg .u32 a; call (a), one;\n";
    for (rest, wanted) in [
        ("trap; }", "library.ptx:8"),
        ("alloca.u32 a, 4; }", "library.ptx:8"),
        ("\n.local .b8 large[1000000]; st.local.u32 [large], a; }", "library.ptx:9:12"),
        (".extern .func g();\n\ncall g; }", "library.ptx:10"),
    ] {
        for text in joined(source(".extern .func f();", "call f;"), library(&format!("{inlined}{rest}"))) {
            let message = outcome(&text.unwrap()).unwrap_err();
            assert!(message.contains(wanted), "{message}");
        }
    }
}

/// A module as `nvcc -lineinfo` writes it, in which `NAME.cu` has inlined `inner` through the function `NAME`.
fn with_line_information(name: char) -> Source {
    let text = format!(
        ".visible .entry {name}() {{\n.loc 1 22 9\n.loc 2 80 5, function_name $name0, inlined_at 1 22 9\n\
         .loc 2 7 1, function_name .debug_str+2, inlined_at 2 80 5\ntrap;\n.loc 1 23 1\nret; }}\n\
         .file 1 \"{name}.cu\"\n.file 2 \"{name}.h\"\n\
         .section .debug_str {{ $name0: .b8 {}, 0\n.b8 105, 110, 110, 101, 114, 0 }}\n\
         .section .debug_info {{ .b8 1 }}",
        name as u8
    );
    Source::new("lines.ptx", format!(".version 8.0\n.target sm_80\n.address_size 64\n{text}"))
}

#[test]
fn each_module_keeps_its_inlined_frames() {
    let module = parse(&join(&['a', 'b'].map(with_line_information)).unwrap()).unwrap();
    for name in ["a", "b"] {
        let frames = |instruction: &crate::ptx::ast::Instruction| {
            Vec::from_iter(
                instruction
                    .place
                    .frames()
                    .iter()
                    .map(|frame| format!("{} {}", frame.origin, frame.function.unwrap_or("-"))),
            )
        };
        assert_eq!(
            Vec::from_iter(module.definition(name).unwrap().instructions().map(frames)),
            [
                vec![format!("{name}.h:7 inner"), format!("{name}.h:80 {name}"), format!("{name}.cu:22 -")],
                vec![format!("{name}.cu:23 -")]
            ]
        );
    }
}

#[test]
#[ignore = "needs ptxas 12.4 on the PATH"]
fn ptxas_accepts_joined_modules() {
    let cases = CASES.iter().map(|&(declarations, body, other, _)| joined(source(declarations, body), library(other)));
    for text in
        cases.chain([joined(with_line_information('a'), with_line_information('b'))]).flatten().map(Result::unwrap)
    {
        assert_eq!(ptxas(&loadable(&parse(&text).unwrap())), Ok(()), "{}", text.text);
    }
}
