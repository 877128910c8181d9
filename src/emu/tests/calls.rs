//! Tests of calls that are not inlined. `.ci/foreign` also runs the calls that nvcc generates.

use super::*;

const FACTORIAL: &str = ".func (.reg .u32 f) factorial (.reg .u32 n) { .reg .u32 less; .reg .pred done; \
 .local .u32 kept; \
    mov.u32 f, 1; setp.eq.u32 done, n, 0; @done ret; st.local.u32 [kept], n; sub.u32 less, n, 1; \
    call (f), factorial, (less); ld.local.u32 less, [kept]; mul.lo.u32 f, f, less; sub.u32 f, f, n; add.u32 f, f, \
    less; }";
const SWAP: &str = ".func (.param .align 4 .b8 out[8]) swap (.param .b32 first, .param .b16 second) { .reg .u32 x, y; \
    ld.param.u32 x, [first]; ld.param.s16 y, [second]; st.param.v2.u32 [out], {y, x}; }";

fn results(declarations: &str, body: &str) -> Result<Vec<u32>, String> {
    run_with(declarations, body, Geometry::linear(1, 40, 0)).map(|words| words[..40].to_vec())
}

#[test]
fn each_lane_recurses_to_a_different_depth() {
    let expected = (0..40).map(|tid| (1..=tid).fold(1u32, u32::wrapping_mul));
    assert_eq!(results(FACTORIAL, "call (r), factorial, (tid);").unwrap(), Vec::from_iter(expected));
    let endless = run_with(FACTORIAL, "call (r), factorial, (-1);", Geometry::linear(1, 1, 0)).unwrap_err();
    assert!(endless.contains("local address") && endless.contains("524288 bytes"), "{endless}");
}

#[test]
fn parameters_are_passed_by_value_and_lanes_reconverge_after_a_call() {
    let body = "{ .param .b32 one; .param .b16 two; .param .align 4 .b8 both[8]; st.param.u32 [one], tid; \
        st.param.u16 [two], -2; setp.lt.u32 p, tid, 5; st.param.v2.u32 [both], {0, 0}; @p call (both), swap, (one, \
        two); \
        ld.param.v2.u32 {a, b}, [both]; } activemask.b32 c; popc.b32 c, c; mad.lo.u32 r, a, b, c;";
    let expected = (0..40).map(|tid| match tid {
        ..5 => 32 - 2 * tid,
        5..32 => 32,
        _ => 8,
    });
    assert_eq!(results(SWAP, body).unwrap(), Vec::from_iter(expected));
}

#[test]
fn tables_hold_the_addresses_of_functions_and_variables() {
    let declarations = format!(
        "{FACTORIAL} .func (.reg .u32 r) twice (.reg .u32 x) {{ add.u32 r, x, x; }} \
         .const .u64 table[2] = {{twice, factorial}}; .const .u32 rows[2][2] = {{{{1}}, {{3, 4}}}}; \
         .const .u64 third = generic(rows) + 8;"
    );
    let body = "and.b32 a, tid, 1; mov.u64 x, table; mad.wide.u32 x, a, 8, x; ld.const.u64 x, [x]; ld.const.u64 y, \
     [third]; \
        ld.u32 b, [y]; LIKE: .callprototype (.reg .u32 _) _ (.reg .u32 _); add.u32 b, b, a; call (r), x, (b), LIKE;";
    assert_eq!(results(&declarations, body).unwrap()[..2], [6, 24]);
    assert!(results(&declarations, &body.replace("ld.const.u64 x, [x];", "")).unwrap_err().contains("no function"));
}

#[test]
fn a_call_that_cannot_be_made_is_refused_by_name() {
    for (declarations, body, cause) in [
        (
            ".extern .func (.param .b32 n) vprintf (.param .b64 f);",
            "call (a), vprintf, (x);",
            "`vprintf` takes two 64-bit addresses",
        ),
        (FACTORIAL, "call (r), factorial, (x);", "do not fit those of `factorial`"),
        (".extern .func __assertfail ();", "call __assertfail;", "an `assert` failed"),
        ("", "L: T: .branchtargets L; add.u32 a, tid, 1; brx.idx a, T;", "past its table"),
    ] {
        let message = results(declarations, body).unwrap_err();
        assert!(message.contains(cause) && message.contains("k.ptx:2"), "{message}");
    }
}
