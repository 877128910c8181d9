//! Tests that one cause is one finding, and that two causes are two.

use super::*;

/// Four stores and four loads of a neighbour's words, each on its own line, with `between` in the middle.
fn exchange(array: &str, between: &str) -> String {
    let each = |line: &dyn Fn(u32) -> String| (0..4).map(|part| line(256 * part) + "\n").collect::<String>();
    let stores = each(&|offset| format!("st.shared.u32 [a + {offset}], tid;"));
    let loads = each(&|offset| format!("ld.shared.u32 c, [b + {}]; add.u32 r, r, c;", 768 - offset));
    format!("mov.u32 a, {array}; mad.lo.u32 a, tid, 4, a; xor.b32 b, a, 128;\n{stores}{between}\n{loads}")
}

#[test]
fn each_missing_barrier_is_one_finding() {
    let twice = |first, second| exchange("s", first) + "bar.sync 0;\n" + &exchange("other", second);
    let barrier = "bar.sync 0;";
    expect_with(
        3,
        ".shared .align 256 .b8 other[1024];",
        &[
            (&twice(barrier, barrier).replace("mov.u32 a, s;", "mov.u32 a, other;"), &[]),
            (&twice(barrier, ""), &[Race]),
            (&twice("", ""), &[Race, Race]),
            // The copies of an unrolled loop.
            (&(exchange("s", "") + "bar.sync 0;\n").repeat(5), &[Race]),
            // The barrier at the end of a loop is missing.
            (
                &format!(
                    "mov.u64 x, 0; LOOP:\n{} add.u64 x, x, 1; setp.lt.u64 p, x, 3; @p bra LOOP;",
                    exchange("s", barrier)
                ),
                &[Race],
            ),
        ],
    );
}

#[test]
fn a_wrong_index_is_one_finding() {
    let stores: String = (0..8).map(|part| format!("st.global.u32 [x + {}], c;\n", 2048 + 256 * part)).collect();
    expect(2, &[(&format!("mad.wide.u32 x, tid, 4, base;\n{stores}"), &[Race])]);
    // It does not hide the race that lies between two of its stores.
    let around = format!(
        "st.global.u32 [base + 4000], tid;\n{} bar.sync 0;\n st.global.u32 [base + 4004], tid;",
        exchange("s", "")
    );
    expect(1, &[(&around, &[Race, Race])]);
}

#[test]
fn each_unwritten_variable_or_register_is_one_finding() {
    let copies: String = (0..4)
        .map(|part| format!("ld.shared.u32 c, [a + {0}]; st.global.u32 [mine + {0}], c;\n", 256 * part))
        .collect();
    expect(1, &[(&copies, &[Uninitialised]), (&format!(".reg .u32 u;\n{copies} mov.u32 r, u;"), &[Uninitialised; 2])]);
    let array = "add.u32 %r0, %r0, 1;\n add.u32 %r1, %r1, 1;\n st.global.u32 [mine], %r0;\n mov.u32 r, %r1;";
    expect(1, &[(&format!(".reg .u32 %r<2>;\n{array}"), &[Uninitialised])]);
    // The fault that an undefined address causes is not a second finding.
    let stray = "ld.shared.u32 c, [a]; ld.shared.u32 r, [c];";
    assert!(!check([Ok(prepare(1, "", stray))], &Roles::new(), u64::MAX).unwrap().completed);
    expect(1, &[(stray, &[Uninitialised])]);
}
