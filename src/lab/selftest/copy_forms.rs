//! The forms of asynchronous copies, of the `mbarrier`s that track them, and of cache policies.

use super::forms::{InstructionForm, form, private_cell};
use crate::emu::tensor_map::{Element, TensorMap};

/// The types of four operands or results. A block's rows of them fill the [`TILE`].
pub const FOUR: &str = "b64 b64 b64 b64";

/// Declares 4096 bytes of shared memory named `tile`, with 32 for each thread at `cell`, and fills them with the
/// operands in reverse order. `first` is true in thread 0, which prepares the `mbarrier` `gate` for one arrival.
/// `start` is the global address of the block's operands.
pub const TILE: &str = ".shared .align 1024 .b8 tile[4096]; .shared .align 8 .b64 gate; .reg .pred first, over; \
    .reg .u32 cell; .reg .u64 start, state; mov.u32 cell, tile; mad.lo.u32 cell, thread, 32, cell; \
    mad.wide.s32 start, thread, -32, from; st.shared.v2.u64 [cell], {in3, in2}; st.shared.v2.u64 [cell + 16], {in1, in0}; \
    setp.eq.u32 first, thread, 0; @first mbarrier.init.shared.b64 [gate], 1; fence.proxy.async; bar.sync 0;";

/// Waits for the first phase of `gate`.
pub const WAIT: &str = "WAIT: mbarrier.try_wait.parity.acquire.cluster.shared.b64 over, [gate], 0; @!over bra WAIT;";
/// Reads the thread's part of the [`TILE`] as its results.
pub const READ_TILE: &str = "ld.shared.v2.u64 {out0, out1}, [cell]; ld.shared.v2.u64 {out2, out3}, [cell + 16];";
/// Waits for a bulk copy to the table of operands, and reads the thread's row as its results.
const READ_ROW: &str = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0; \
    ld.volatile.global.v2.u64 {out0, out1}, [from]; ld.volatile.global.v2.u64 {out2, out3}, [from + 16];";
pub const COUNTED: &str = "mbarrier::complete_tx::bytes";
const POLICY: &str = ".reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 0f3F000000;";

/// Has thread 0 arrive at `gate`, and expect this many bytes.
pub fn expect(bytes: u64) -> String {
    format!("@first mbarrier.arrive.expect_tx.shared.b64 state, [gate], {bytes};")
}

fn tiled(name: impl Into<String>, body: String) -> InstructionForm {
    form(name, FOUR, FOUR, format!("{TILE} {body}")).on_hopper()
}

fn plain() -> [InstructionForm; 3] {
    [("ca", 4), ("ca", 8), ("cg", 16)].map(|(cache, bytes)| {
        let copy = format!(
            ".reg .u32 taken; rem.u32 taken, in3, {}; st.shared.v2.u64 [cell], {{in2, in2}}; \
             cp.async.{cache}.shared.global [cell], [from], {bytes}, taken;",
            bytes + 1
        );
        let body = private_cell(".shared")
            + &copy
            + "cp.async.commit_group; cp.async.wait_group 0; ld.shared.v2.u64 {out0, out1}, [cell];";
        form(format!("cp.async.{cache} of {bytes}"), "b64 b64 b64 b32", "b64 b64", body)
    })
}

/// `cp.async` with the operands that are rarely used, and the rarer `mbarrier` instructions.
fn tracked() -> Vec<InstructionForm> {
    let read = "ld.shared.v2.u64 {out0, out1}, [cell];";
    let ignore = format!(
        "{} cp.async.ca.shared.global [cell + 8], [from], 8, in2; cp.async.wait_all; {read}",
        private_cell(".shared")
    );
    let gates = ".shared .align 8 .b64 gates[128]; .reg .u32 gate, taken; .reg .u64 state; .reg .pred over; \
        mov.u32 gate, gates; mad.lo.u32 gate, thread, 8, gate;";
    let arrivals = [("", "mbarrier.arrive.shared.b64 state, [gate];"), (".noinc", "")].map(|(kind, arrive)| {
        let body = format!(
            "{} {gates} mbarrier.init.shared.b64 [gate], 1; cp.async.cg.shared.global [cell], [from + 16], 16; \
             cp.async.mbarrier.arrive{kind}.shared.b64 [gate]; {arrive} \
             WAIT: mbarrier.test_wait.parity.shared.b64 over, [gate], 0; @!over bra WAIT; {read}",
            private_cell(".shared")
        );
        form(format!("cp.async.mbarrier.arrive{kind}"), FOUR, "b64 b64", body)
    });
    // Two of five arrivals drop out, so three complete the second phase.
    let drops = format!(
        "{gates} rem.u32 taken, in0, 3; add.u32 taken, taken, 1; mbarrier.init.shared.b64 [gate], 5; \
         mbarrier.arrive_drop.noComplete.shared.b64 state, [gate], 2; mbarrier.pending_count.b64 out0, state; \
         mbarrier.arrive.shared.b64 state, [gate], 3; mbarrier.test_wait.shared.b64 out1, [gate], state; \
         mbarrier.arrive.shared.b64 state, [gate], taken; mbarrier.test_wait.shared.b64 out2, [gate], state;"
    );
    let counts = format!(
        "{gates} rem.u32 taken, in0, 3; mbarrier.init.shared.b64 [gate], 1; \
         mbarrier.arrive.expect_tx.shared.b64 state, [gate], 2; mbarrier.complete_tx.shared.b64 [gate], taken; \
         mbarrier.test_wait.shared.b64 out0, [gate], state;"
    );
    let others = [
        form("cp.async with ignore-src", "b64 b64 pred", "b64 b64", ignore),
        form("mbarrier.arrive_drop and pending_count", "b32", "b32 pred pred", drops).on_hopper(),
        form("mbarrier.complete_tx", "b32", "pred", counts).on_hopper(),
    ];
    arrivals.into_iter().chain(others).collect()
}

fn policies() -> [InstructionForm; 2] {
    let range =
        ".reg .b64 policy; createpolicy.range.global.L2::evict_last.L2::evict_first.b64 policy, [from], 16, 32;";
    [("fractional", POLICY), ("range", range)].map(|(kind, create)| {
        let body = format!(
            "{create} st.global.L2::cache_hint.u64 [from], in1, policy; red.global.add.L2::cache_hint.u64 [from], in2, policy; \
             atom.global.xor.L2::cache_hint.b64 out0, [from], in3, policy; ld.global.L2::cache_hint.u64 out1, [from], policy;"
        );
        form(format!("createpolicy.{kind} and L2::cache_hint"), FOUR, "b64 b64", body)
    })
}

fn bulk() -> impl Iterator<Item = InstructionForm> {
    let load = format!(
        "{POLICY} {} @first cp.async.bulk.prefetch.L2.global [start], 4096; \
         @first cp.async.bulk.shared::cluster.global.{COUNTED}.L2::cache_hint [tile + 16], [start + 48], 4000, [gate], policy; \
         {WAIT} {READ_TILE}",
        expect(4000)
    );
    let store =
        format!("@first cp.async.bulk.global.shared::cta.bulk_group [start + 48], [tile + 16], 4000; {READ_ROW}");
    const REDUCTIONS: &str = "add.u32 add.s32 add.u64 min.u32 min.s32 min.u64 min.s64 max.u32 max.s32 max.u64 max.s64 \
        inc.u32 dec.u32 and.b32 and.b64 or.b32 or.b64 xor.b32 xor.b64";
    let reductions = REDUCTIONS.split_whitespace().map(|how| {
        let copy = format!("cp.reduce.async.bulk.global.shared::cta.bulk_group.{how}");
        tiled(format!("cp.reduce.async.bulk.global.{how}"), format!("@first {copy} [start], [tile], 4096; {READ_ROW}"))
    });
    [tiled("cp.async.bulk to shared", load), tiled("cp.async.bulk to global", store)].into_iter().chain(reductions)
}

/// A tensor whose last dimension has one element for each block, and whose other dimensions have these sizes, strides
/// and sides of the box. Each block's part lies within its rows of operands.
fn tensor(element: Element, sizes: &[u64], strides: &[u64], sides: &[u32], swizzle: u32) -> TensorMap {
    TensorMap {
        element,
        address: 0,
        fetches_lines: false,
        sizes: [sizes, &[64]].concat(),
        strides: [strides, &[4096]].concat(),
        box_sizes: [sides, &[1]].concat(),
        element_strides: vec![1; sizes.len() + 1],
        swizzle,
    }
}

/// Loads, stores and reductions of boxes. Each block takes another corner, and many boxes reach outside the tensor.
fn tensors() -> impl Iterator<Item = InstructionForm> {
    use Element::*;
    let line = TensorMap {
        sizes: vec![32765],
        strides: Vec::new(),
        box_sizes: vec![200],
        element_strides: vec![1],
        ..tensor(U64, &[], &[], &[], 0)
    };
    let strided = TensorMap { element_strides: vec![1, 3, 1], ..tensor(U32, &[30, 25], &[144], &[16, 14], 0) };
    let maps = [
        ("", line),
        ("", tensor(U8, &[101], &[], &[80], 0)),
        ("", tensor(U16, &[37, 20], &[96], &[24, 18], 0)),
        ("", tensor(S64, &[9, 5, 6], &[80, 480], &[6, 3, 4], 0)),
        ("", tensor(U32, &[13, 4, 3, 4], &[64, 256, 1024], &[8, 2, 3, 2], 0)),
        (" with element strides", strided),
        (" swizzled by 32", tensor(U64, &[11, 30], &[96], &[4, 29], 32)),
        (" swizzled by 64", tensor(U64, &[11, 30], &[96], &[8, 29], 64)),
        (" swizzled by 128", tensor(U32, &[35, 20], &[192], &[32, 19], 128)),
        (" of 32-byte rows swizzled by 128", tensor(U32, &[35, 20], &[192], &[8, 19], 128)),
    ];
    maps.into_iter().flat_map(|(about, map)| {
        let (rank, unit) = (map.sizes.len(), 16 / map.element.bytes());
        // The corner is in the registers `c0`, `c1` and so on. Its coordinates start at `lowest`.
        let corner = |lowest: i32| {
            let along = |axis: usize| match axis {
                _ if rank == 1 => format!("mad.lo.s32 c0, block, 512, {};", if lowest < 0 { -20 } else { 400 }),
                _ if axis == rank - 1 => format!("mov.u32 c{axis}, block;"),
                0 => format!("and.b32 c0, block, 7; add.s32 c0, c0, {lowest}; mul.lo.s32 c0, c0, {unit};"),
                _ => format!("bfe.u32 c{axis}, block, {}, 2; add.s32 c{axis}, c{axis}, {lowest};", 1 + axis),
            };
            format!(".reg .s32 c<5>; {}", String::from_iter((0..rank).map(along)))
        };
        let place = format!("[map, {{{}}}]", super::harness::register_list("c", 0..rank));
        let load = format!(
            "{} {} @first cp.async.bulk.tensor.{rank}d.shared::cluster.global.{COUNTED} [tile + 128], {place}, [gate]; \
             {WAIT} {READ_TILE}",
            corner(-2),
            expect(map.box_bytes())
        );
        let write = |name, how| {
            format!("{} @first {name}.async.bulk.tensor.{rank}d.global.shared::cta{how}.bulk_group {place}, [tile]; {READ_ROW}", corner(0))
        };
        let mut bodies = vec![("load", load)];
        // A box of one dimension would be stored into the next block's rows.
        if rank > 1 {
            bodies.push(("store", write("cp", "")));
        }
        if rank > 3 {
            bodies.extend([("add", write("cp.reduce", ".add")), ("max", write("cp.reduce", ".max"))]);
        }
        bodies.retain(|(what, _)| *what != "add" || map.element != S64);
        Vec::from_iter(bodies.into_iter().map(|(what, body)| {
            let mut form = tiled(format!("cp.async.bulk.tensor.{rank}d {what} of {}{about}", map.element.ty()), body);
            form.needs.map = Some(map.clone());
            form
        }))
    })
}

pub fn all() -> Vec<InstructionForm> {
    plain().into_iter().chain(tracked()).chain(policies()).chain(bulk()).chain(tensors()).collect()
}
