//! Tests that the carry flag is undefined across a call, whether the linker inlines the call or not.

use crate::common::*;

/// `peek` returns the carry flag that it starts with, and `poke` sets the flag. `extra` is added to both.
fn module(extra: &str, body: &str) -> String {
    format!(
        ".version 8.4\n.target sm_80\n.address_size 64\n\
         .func (.reg .u32 z) peek(.reg .u32 n) {{ {extra} addc.u32 z, n, 0; }}\n\
         .func (.reg .u32 z) poke(.reg .u32 n) {{ {extra} add.cc.u32 z, n, n; }}\n\
         .func (.reg .u32 z) idle(.reg .u32 n) {{ {extra} mov.u32 z, n; }}\n\
         .entry k(.param .u64 out) {{ .reg .u64 at, wide; .reg .u32 a, r; .reg .pred yes;\n\
         mov.u32 a, %tid.x; setp.eq.u32 yes, a, a;\n{body}\n\
         ld.param.u64 at, [out]; st.global.u32 [at], r; }}"
    )
}

#[test]
fn the_carry_flag_does_not_cross_a_call() {
    // A function that uses a variable of its own is not inlined.
    for extra in ["", ".local .u32 kept; st.local.u32 [kept], n;"] {
        for (body, is_undefined) in [
            ("add.cc.u32 a, a, a; call (r), peek, (a);", true),
            ("call (a), poke, (a); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; call (a), idle, (a); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; call (_), idle, (1); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; call (wide), add_words, (1, 2); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; @yes call (a), idle, (a); addc.u32 r, 0, 0;", true),
            ("add.cc.u32 a, a, a; @!yes call (a), poke, (a); addc.u32 r, 0, 0;", false),
            ("call (a), poke, (a); add.cc.u32 a, a, a; addc.u32 r, 0, 0;", false),
        ] {
            with("k.ptx", module(extra, body), "run --check --grid 1 --block 1 --arg out:o.bin:4", |command| {
                let report = output(command, is_undefined.into());
                assert_eq!(report.contains("the carry flag has not been set"), is_undefined, "{body}: {report}");
            });
        }
    }
}
