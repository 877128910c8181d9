//! Tests of when asynchronous copies move their data, and of the mistakes that they refuse. `lab::selftest` compares
//! the data that they move with real hardware.

use super::*;
use crate::emu::tensor_map::{Element, TensorMap};

const GATE: &str = ".shared .align 8 .b64 gate; .shared .align 1024 .b8 s[1024];";
const WAIT: &str = "W: mbarrier.try_wait.parity.shared.b64 q, [gate], 0; @!q bra W;";

fn run_alone(body: &str) -> Result<Vec<u32>, String> {
    run_with(GATE, body, Geometry::linear(1, 1, 0))
}

#[test]
fn a_bulk_store_reads_its_source_when_the_thread_waits_or_exits() {
    let run = |wait: &str| {
        let body = format!(
            "st.shared.u32 [s], 1; cp.async.bulk.global.shared::cta.bulk_group [base + 16], [s], 16; \
             cp.async.bulk.commit_group; {wait} st.shared.u32 [s], 2;"
        );
        run_alone(&body).unwrap()[4]
    };
    let waits = ["cp.async.bulk.wait_group.read 0;", "cp.async.bulk.wait_group 1;", "cp.async.wait_all;"];
    assert_eq!(waits.map(run), [1, 2, 2]);
}

#[test]
fn an_mbarrier_waits_for_the_plain_copies_that_are_tied_to_it() {
    let copy = |word: u32| format!("cp.async.ca.shared.global [s + {0}], [base + {0}], 4;", 4 * word);
    for arrive in [
        "cp.async.mbarrier.arrive.noinc.shared.b64 [gate];",
        "cp.async.mbarrier.arrive.shared.b64 [gate]; mbarrier.arrive.shared.b64 x, [gate];",
    ] {
        let body = format!(
            "mbarrier.init.shared.b64 [gate], 1; {} {arrive} {} {WAIT} ld.shared.u64 x, [s]; st.global.u64 [base + 8], x;",
            copy(0),
            copy(1)
        );
        assert_eq!(run_alone(&body).unwrap()[2..4], [1000, Words::undefined()]);
    }
}

#[test]
fn a_tensor_copy_refuses_what_the_hardware_cannot_do() {
    let map = TensorMap {
        element: Element::U32,
        address: Allocation::new(1, 0).address(),
        sizes: vec![8, 4],
        strides: vec![32],
        box_sizes: vec![4, 2],
        element_strides: vec![1, 1],
        swizzle: 0,
        fetches_lines: false,
    };
    let declarations = format!("{GATE} .const .align 64 .b8 map[128] = {:?};", map.encode())
        .replace("= [", "= {")
        .replace("0];", "0};");
    let run = |copy: &str| {
        let body = format!(
            "cvta.const.u64 x, map; mbarrier.init.shared.b64 [gate], 1; mbarrier.arrive.expect_tx.shared.b64 y, [gate], 32; \
             cp.async.bulk.tensor.{copy}; {WAIT} ld.shared.u32 r, [s + 16];"
        );
        run_with(&declarations, &body, Geometry::linear(1, 1, 0))
    };
    let load = "2d.shared::cluster.global.mbarrier::complete_tx::bytes [s], [x, {4, 1}], [gate]";
    assert_eq!(run(load).unwrap()[0], 1020);
    assert_eq!(run(&load.replace("{4, 1}", "{4, 3}")).unwrap()[0], 0);
    for (copy, reason) in [
        (&*load.replace("[x,", "[base,"), "no tensor map"),
        (&load.replace("{4, 1}", "{3, 1}"), "multiple of 16 bytes"),
        (&load.replace("2d", "1d").replace("4, 1", "4"), "has 2 dimensions, not 1"),
        (&load.replace("[s]", "[s + 16]"), "not aligned to 128 bytes"),
        ("2d.global.shared::cta.bulk_group [x, {0, -1}], [s]", "negative coordinates"),
    ] {
        let error = run(copy).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}
