use super::ast::{MarkKind, Operand, Statement, Wrap};
use super::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const SCALE: &str = "
.func (.reg .u32 r) scale (.reg .u32 x, .reg .u32 k)
{
    .reg .u32 t;
    .reg .pred plain;
    // @range k 0 9
    setp.eq.u32 plain, k, 0;
    @plain bra PLAIN;
    mul.lo.u32 t, k, 3;
    mul.lo.u32 r, x, t;  // @no-wrap
    add.u32 r, r, x;
    ret;
PLAIN:
    mov.u32 r, x;
}";

fn kernel(body: &str) -> Source {
    let text = format!(".version 8.4\n.target sm_80\n.entry k() {{ .reg .u32 a, b, t; .reg .pred p;\n{body}\n}}");
    Source::new("k.ptx", text)
}

fn library() -> Library {
    let mut library = Library::default();
    library.add(&Source::new("scale.ptx", SCALE)).unwrap();
    library
}

/// Links a kernel with this body, and returns its instructions without punctuation, comments or the numbers that the
/// linker adds to names.
fn linked(body: &str) -> Vec<String> {
    let text = library().link(&kernel(body)).unwrap();
    let unnumbered = |word: &str| {
        word.split_once('$')
            .filter(|(name, _)| !name.is_empty())
            .map_or(word.to_owned(), |(name, _)| format!("{name}$"))
    };
    let words = |line: &str| {
        line.split([' ', ',', ';']).filter(|word| !word.is_empty()).map(unnumbered).collect::<Vec<_>>().join(" ")
    };
    parse(&text).unwrap().functions[0]
        .instructions()
        .map(|instruction| words(&text.text[instruction.place.span.clone()]))
        .collect()
}

#[test]
fn operands_are_substituted_and_constants_resolved() {
    assert_eq!(linked("call (a), scale, (b, 2);"), ["mul.lo.u32 a b 6", "add.u32 a a b"]);
    assert_eq!(linked("call (a), scale, (b, 0);"), ["mov.u32 a b"]);
    assert_eq!(linked("call (a), scale, (5, 1 + 1);").last().unwrap(), "mov.u32 a 35");
}

#[test]
fn an_argument_that_is_also_a_result_is_copied() {
    assert_eq!(linked("call (a), scale, (a, 2);"), ["mov.u32 x$ a", "mul.lo.u32 a x$ 6", "add.u32 a a x$"]);
}

#[test]
fn a_run_time_argument_keeps_the_branches_and_captures_no_name() {
    let lines = linked("call (a), scale, (t, b); call (a), scale, (t, b);");
    assert_eq!(lines[..4], ["setp.eq.u32 plain$ b 0", "@plain$ bra PLAIN$", "mul.lo.u32 t$ b 3", "mul.lo.u32 a t t$"]);
    assert_eq!(lines.len(), 14);
}

#[test]
fn linked_lines_remember_where_they_came_from() {
    let source = kernel("mov.u32 b, 1;\ncall (a), scale,\n(b, 2); mov.u32 t, 2;\nmov.u32 t, 3;");
    let module = parse(&library().link(&source).unwrap()).unwrap();
    let instructions: Vec<_> = module.functions[0].instructions().collect();
    let lines: Vec<_> = instructions.iter().map(|instruction| instruction.place.origin.line).collect();
    assert_eq!(lines, [4, 5, 5, 6, 7]);
    assert!(instructions[1].place.to_string().starts_with("scale.ptx:10, inlined at k.ptx:5"));
    assert_eq!((instructions[1].wrap, instructions[2].wrap), (Some(Wrap::Never), None));
}

#[test]
fn a_module_with_no_calls_is_unchanged() {
    let source = kernel("add.f32 a, b, 0f3F800000; /* anything */ tex.1d.v4.u32.s32 {a, b, t, t}, b;");
    assert_eq!(library().link(&source).unwrap().text, source.text);
}

#[test]
fn scopes_hide_names_and_labels() {
    let module =
        parse(&kernel("{ .reg .u32 a; L: mov.u32 a, b; bra L; } { bra L; L: bra OUT; } OUT: mov.u32 a, b;")).unwrap();
    let firsts: Vec<_> =
        module.functions[0].instructions().map(|instruction| instruction.operands[0].clone()).collect();
    assert_eq!(
        firsts,
        [Operand::Register(4), Operand::Label(0), Operand::Label(1), Operand::Label(2), Operand::Register(0)]
    );
}

#[test]
fn marks_are_kept_and_other_comments_are_not() {
    let body = "// @author nobody\n// @wraps\nadd.u32 a, a, 1;\n// @range a -2^31+2^25 0xFF\n// @stage sum u64 3 b";
    let module = parse(&kernel(body)).unwrap();
    let [Statement::Instruction(add), Statement::Mark(range), Statement::Mark(stage)] = &module.functions[0].body[..]
    else {
        panic!()
    };
    assert_eq!(add.wrap, Some(Wrap::Intended));
    assert_eq!(range.kind, MarkKind::Range { low: -(1 << 31) + (1 << 25), high: 255 });
    assert_eq!(stage.operands, [Operand::Immediate(3), Operand::Register(1)]);
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let message = library().link(&kernel("add.u32 a, b, oops;")).unwrap_err().to_string();
    assert_eq!(message, "k.ptx:4:15: `oops` is not declared\n  add.u32 a, b, oops;\n                ^");
    for (body, wanted) in [
        ("add.u32 a, b, 1\nret;", "k.ptx:4:16: expected `;`"),
        ("mov.u32 a, 0x1FFFFFFFFFFFFFFFF;", "is not an integer of at most 64 bits"),
        ("@a ret;", "`a` is not a predicate"),
        (".reg .u32 a;", "declared twice"),
        ("bra NOWHERE;", "`NOWHERE` is not declared"),
        ("/* open", "has no `*/`"),
        ("// @range a 5", "a range mark is"),
        ("// @range z 0 5", "which is not a register"),
        (&"{".repeat(100), "nest at most 64 deep"),
        (&format!("mov.u32 a, {}1;", "-".repeat(100)), "nest at most 64 deep"),
        ("call (a), scael, (b, 1);", "there is no function `scael` to inline; the primitives are scale"),
        ("call (a), scale, (b);", "does not fit\n  .func (.reg .u32 r) scale (.reg .u32 x, .reg .u32 k)"),
        ("call (a), scale, (p, 1);", "does not fit"),
        ("call (a), scale, (b, 1); // @wraps", "belong on the callee's instructions"),
        ("call (a), scale, (b, 10);", "scale.ptx:6:5: a call makes `k` the constant 10"),
    ] {
        let message = library().link(&kernel(body)).unwrap_err().to_string();
        assert!(message.contains(wanted), "{body}: {message}");
    }
}

#[test]
fn a_replacement_must_fit() {
    let header = ".func (.reg .u32 r) scale (.reg .u32 x, .reg .u32 k)";
    for (text, wanted) in [
        (".func (.reg .u64 r) scale (.reg .u32 x, .reg .u32 k) {}".to_owned(), "the results or parameters differ"),
        (String::new(), "has no `.func` named `scale`"),
        (format!("{header} {{ addc.u32 r, x, k; }}"), "does not cross a call"),
        (format!(".const .u32 c; {header} {{ ld.const.u32 r, [c]; }}"), "cannot name a variable"),
        (format!("{header} {{ call (r), scale, (x, k); }}"), "cannot recurse"),
    ] {
        let mut library = library();
        let replaced = library.replace("scale", &Source::new("mine.ptx", text));
        let outcome = replaced.and_then(|()| library.link(&kernel("call (a), scale, (b, 1);")));
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn exponential_inlining_is_refused() {
    let level = |n: u32| format!(".func (.reg .u32 r) f{n} () {{ call (r), f{0}; call (r), f{0}; }}\n", n - 1);
    let text = format!(
        ".func (.reg .u32 r) f0 () {{ mov.u32 r, %tid.x; }}\n{}.entry k() {{ .reg .u32 a; call (a), f30; }}",
        (1..=30).map(level).collect::<String>()
    );
    assert!(Library::default().link(&Source::new("k.ptx", text)).unwrap_err().to_string().contains("more than 64 MiB"));
}

#[test]
fn damaged_text_is_refused_or_links_to_text_that_parses() {
    let original = format!(
        "{SCALE}\n{}",
        kernel(".shared .align 8 .b8 s[8]; @!p call (a), scale, (b, t); st.shared.v2.u32 [s+0], {a, b};").text
    );
    let pieces = [
        "{", "}", ";", ",", "(", ")", "[", "<", "|", "@", "-", "\n", "é", "\"", "0", ".reg", "call", "// @", "_", ":",
        "t",
    ];
    let (mut rng, mut accepted) = (Xoshiro256PlusPlus::seed_from_u64(1), 0);
    for _ in 0..5000 {
        let mut text = original.clone();
        for _ in 0..rng.random_range(1..3) {
            let start = text.floor_char_boundary(rng.random_range(0..text.len()));
            let end = text.floor_char_boundary(start + rng.random_range(0..4));
            text.replace_range(start..end, pieces[rng.random_range(0..pieces.len())]);
        }
        if let Ok(linked) = Library::default().link(&Source::new("k.ptx", text.as_str())) {
            accepted += 1;
            assert!(parse(&linked).is_ok(), "{text}\n{}", parse(&linked).unwrap_err());
        }
    }
    assert!((100..4900).contains(&accepted), "{accepted}");
}

#[test]
fn a_part_of_a_vector_is_passed_by_its_own_name() {
    assert_eq!(linked(".reg .v2 .u32 v; .reg .u32 v_x; call (v.y), scale, (v.x, 0);"), ["mov.u32 v.y v.x"]);
}

#[test]
fn a_predicate_of_a_copy_does_not_become_its_size() {
    let function = ".func f(.reg .u32 to, .reg .u64 from, .reg .u32 bytes, .reg .pred ignore) \
                    { cp.async.ca.shared.global [to], [from], bytes, ignore; }";
    let text = format!("{function} .entry k() {{ .reg .u32 a; .reg .u64 x; call f, (a, x, 16, 1); }}");
    let linked = Library::default().link(&Source::new("k.ptx", text)).unwrap().text;
    assert!(linked.contains("[a+0], [x+0], 16, ignore$"), "{linked}");
}

#[test]
fn what_ptxas_refuses_is_mended_in_an_inlined_function() {
    let text = ".version 8.4 .target sm_80 .func (.reg .u32 r) f(.reg .u64 at) { ld.u32 r, [at - 4];; } \
                .entry k() { .reg .u32 a; .reg .u64 x; call (a), f, (x); }";
    let source = Source::new("k.ptx", text);
    assert!(parse(&source).unwrap().functions[0].objection.is_some());
    assert!(parse(&Library::default().link(&source).unwrap()).unwrap().functions[0].objection.is_none());
}

#[test]
fn a_call_that_stays_needs_an_earlier_declaration() {
    let source = Source::new("k.ptx", ".entry k() { call later; } .func later() {}");
    assert!(Library::default().link(&source).unwrap_err().to_string().contains("called before it is declared"));
}

#[test]
fn a_trace_hides_none_of_the_kernels_registers() {
    let module = parse(&kernel(".reg .u32 $a, $held, $1_a;\n// @stage sum u64 0 $a\n")).unwrap();
    let (traced, _) = Trace { address: 0, capacity: 1 }.instrument(&module, |_| true).unwrap();
    let kernel = &parse(&traced).unwrap().functions[0];
    assert_eq!(kernel.registers.iter().filter(|register| register.name == "$a").count(), 1);
}

#[test]
fn a_primitives_prototype_is_dropped_and_a_pragma_is_kept() {
    let prototype = ".extern .func (.reg .b32 w) scale(.reg .b32 w, .reg .b32 w);";
    let [declared, bare] =
        [prototype, ""].map(|text| library().link(&kernel(&format!("{text} call (a), scale, (b, 2);"))));
    assert_eq!(declared.unwrap().text, bare.unwrap().text);

    let text = ".func f(.reg .pred p) { L: .pragma \"nounroll\"; @p bra L; } .entry k() { .reg .pred p; call f, (p); }";
    let linked = Library::default().link(&Source::new("k.ptx", text)).unwrap().text;
    assert!(linked.contains(":\n\t.pragma \"nounroll\";\n\t@p bra"), "{linked}");
}
