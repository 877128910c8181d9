//! Tests of `printf`.

use super::*;

/// What a launch prints, in which each thread prints `format` with the bytes of `values`, and then does `after`. The
/// first value is replaced by 100 times the block's index plus the thread's.
fn printed(format: &str, values: &[u8], geometry: Geometry, after: &str) -> String {
    let list = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(u8::to_string)).join(", ");
    let declarations = format!(
        ".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 v); .global .b8 format[] = {{{}, 0}};",
        list(format.as_bytes())
    );
    let stores = values.iter().enumerate().map(|(at, byte)| format!("st.local.u8 [values + {at}], {byte};"));
    let body = format!(
        ".local .align 8 .b8 values[96]; {} mov.u32 c, %ctaid.x; mad.lo.u32 a, c, 100, tid; st.local.u32 [values], a; \
         cvta.global.u64 x, format; add.u64 y, x, {}; st.local.u64 [values + 88], y; cvta.local.u64 y, values; \
         call (r), vprintf, (x, y); {after}",
        String::from_iter(stores),
        format.len() - 2
    );
    let (grid, global) = launch(&source(&declarations, &body), geometry, Options::CHECKED).unwrap();
    assert_eq!(grid.run(&global).is_ok(), after.is_empty());
    String::from_utf8(grid.counters.printed.lock().unwrap().clone()).unwrap()
}

#[test]
fn values_are_formatted_as_in_c() {
    let words = [
        0,
        u64::MAX - 1,
        0xAB,
        (-5i32 as u32 as u64) << 32 | 0x1FF,
        1.5f64.to_bits(),
        7 << 32 | 4,
        u64::from(b'z'),
        0xF,
        0,
        0,
        0,
    ];
    let format = "%u|%llu|%016llx|%hhd|%-4d|%.3f|%*d|%c|%.4lX|100%%|%x %lu %zu|%q|%s|ok";
    let text = printed(format, bytemuck::cast_slice(&words), Geometry::linear(1, 1, 0), "");
    assert_eq!(text, "0|18446744073709551614|00000000000000ab|-1|-5  |1.500|   7|z|000F|100%|0 0 0|%q|ok|ok");
}

#[test]
fn floats_and_precisions_are_formatted_as_in_c() {
    let words = [0.0, 0.0, 0.0, 0.5, 1.0, 2.5, 1.5, f64::NEG_INFINITY].map(f64::to_bits);
    let text = printed("%.3d|%g|%e|%.20f|%g|%.0f|%a|%f", bytemuck::cast_slice(&words), Geometry::linear(1, 1, 0), "");
    assert_eq!(text, "000|0|0.000000e+00|0.50000000000000000000|1|2|0x1.8p+0|-inf");
}

#[test]
fn the_text_comes_block_by_block_and_survives_a_fault() {
    let expected = |blocks| String::from_iter((0..blocks).map(|block| format!("{} {} ", 100 * block, 100 * block + 1)));
    assert_eq!(printed("%d ", &[], Geometry::linear(50, 2, 0), ""), expected(50));
    assert_eq!(printed("%d ", &[], Geometry::linear(50, 2, 0), "setp.eq.u32 p, c, 20; @p trap;"), expected(21));
}
