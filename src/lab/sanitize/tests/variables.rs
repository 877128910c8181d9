//! Tests that each variable has its own bounds.

use super::*;

#[test]
fn an_access_must_stay_within_its_variable_in_every_state_space() {
    for space in ["shared", "local", "global", "const"] {
        let declarations = format!(".{space} .align 16 .u32 before[64], middle[64], after[1024];");
        let (outside, inside) = if space == "local" { ("", &*declarations) } else { (&*declarations, "") };
        let read = |offset: i32, is_generic: bool| {
            let (to_generic, named) =
                if is_generic { (format!("cvta.{space}.u64 x, x;"), "") } else { (String::new(), space) };
            let load = format!("ld.{named}.u32").replace("..", ".");
            let body = format!(
                "{inside} mov.u64 x, before; mov.u64 x, after; mov.u64 x, middle; {to_generic} mad.wide.u32 x, tid, 4, x; \
                 {load} c, [x + {offset}];"
            );
            run_all([prepare(1, outside, &body)], Role::InOut)
        };
        for is_generic in [false, true] {
            assert_kinds(&read(0, is_generic), &[], space);
            for (offset, first_bad) in [(4, 256), (-4, -4), (2048, 2048), (-256, -256)] {
                let findings = read(offset, is_generic);
                assert_kinds(&findings, &[OutOfBounds], space);
                let expected = format!("offset {first_bad} of the {space} variable `middle`, which has 256 bytes");
                assert!(findings[0].message.ends_with(&expected), "{}", findings[0]);
            }
        }
    }
}

#[test]
fn the_bounds_follow_a_pointer_wherever_it_goes() {
    let declarations = ".extern .shared .align 16 .b8 dynamic[]; .extern .shared .align 16 .b8 alias[]; \
        .const .u32 one[2], two[2]; .const .u64 table[2] = {one, two}; \
        .func (.reg .u32 z) deep(.reg .u32 n, .reg .u64 p) { .local .u32 first[2], second[2]; .reg .u64 q; .reg .pred last; \
        st.local.u32 [second], n; st.local.u32 [p], n; setp.eq.u32 last, n, 0; mov.u32 z, 0; @last ret; \
        mov.u64 q, first; mad.wide.u32 q, n, 4, q; sub.u32 n, n, 1; call (z), deep, (n, q); }";
    let through_memory = "st.shared.u32 [a], a; ld.shared.u32 b, [a];";
    let recursion = |depth| format!(".local .u32 top; mov.u64 x, top; call (r), deep, ({depth}, x);");
    expect_with(
        1,
        declarations,
        &[
            (&format!("{through_memory} ld.shared.u32 c, [b + 768]; ld.shared.u32 c, [gate];"), &[]),
            (&format!("{through_memory} ld.shared.u32 c, [b + 772]; ld.shared.u32 c, [gate];"), &[OutOfBounds]),
            ("ld.const.u64 x, [table]; ld.const.u32 r, [x + 4];", &[]),
            ("ld.const.u64 x, [table]; ld.const.u32 r, [x + 8];", &[OutOfBounds]),
            ("ld.shared.u32 c, [dynamic + 60]; ld.shared.u32 c, [alias + 60];", &[]),
            ("ld.shared.u32 c, [alias + -4];", &[OutOfBounds]),
            ("ld.param.u32 r, [buffer + 8];", &[OutOfBounds]),
            ("cp.async.ca.shared.global [a + 772], [mine + 256], 4; ld.shared.u32 c, [gate];", &[OutOfBounds]),
            (&recursion(1), &[]),
            (&recursion(2), &[OutOfBounds]),
        ],
    );
}
