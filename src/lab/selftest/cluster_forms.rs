//! The forms in which the four blocks of a cluster use each other's shared memory.

use super::copy_forms::{COUNTED, FOUR, READ_TILE, TILE, WAIT, expect};
use super::forms::{InstructionForm, form};

const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

fn in_clusters(form: InstructionForm) -> InstructionForm {
    let mut form = form.on_hopper();
    form.needs.cluster = Some(4);
    form
}

/// A form whose `body` runs once every block has filled its tile. `next` is the rank of the next block, and `far_cell`,
/// `far_tile` and `far_gate` are addresses in that block.
fn exchange(name: impl Into<String>, body: String) -> InstructionForm {
    let start = ".reg .u32 rank, next, far_cell, far_tile, far_gate; mov.u32 rank, %cluster_ctarank; add.u32 next, rank, 1; \
        and.b32 next, next, 3; mapa.shared::cluster.u32 far_cell, cell, next; \
        mapa.shared::cluster.u32 far_tile, tile, next; mapa.shared::cluster.u32 far_gate, gate, next;";
    in_clusters(form(name, FOUR, FOUR, format!("{TILE} {start} {MEET} {body} {MEET}")))
}

fn accesses() -> [InstructionForm; 4] {
    let generic = ".reg .u64 near, far; cvt.u64.u32 near, cell; cvta.shared.u64 near, near; mapa.u64 far, near, next;";
    let questions = ".reg .pred is<3>; .reg .u32 whose; getctarank.u64 whose, far; cvt.u64.u32 out0, whose; \
        getctarank.shared::cluster.u32 whose, cell; cvt.u64.u32 out1, whose; isspacep.shared is0, far; \
        isspacep.shared::cluster is1, far; selp.u64 out2, 1, 0, is0; @is1 add.u64 out2, out2, 2; \
        mapa.u64 far, far, rank; setp.eq.u64 is2, far, near; selp.u64 out3, 1, 0, is2;";
    [
        exchange("ld.shared::cluster", READ_TILE.replace("shared", "shared::cluster").replace("[cell", "[far_cell")),
        exchange("mapa.u64 and st", format!("{generic} st.u64 [far], in0; st.u8 [far + 9], in1; {MEET} {READ_TILE}")),
        exchange(
            "atom.shared::cluster",
            format!(
                "atom.shared::cluster.add.u64 state, [far_cell], in0; red.shared::cluster.xor.b64 [far_cell + 8], state; {MEET} {READ_TILE}"
            ),
        ),
        exchange("getctarank and isspacep", format!("{generic} {questions}")),
    ]
}

fn copies() -> Vec<InstructionForm> {
    let counted =
        |name: &str, bytes, copy: String| exchange(name, format!("{} {copy} {WAIT} {READ_TILE}", expect(bytes)));
    let between = format!("async.bulk.shared::cluster.shared::cta.{COUNTED}");
    let halves = "[far_tile], [tile + 2048], 2048, [far_gate];";
    // Each block sends a quarter of its operands to itself and to the next block.
    let multicast = format!(
        ".reg .u32 part, ranks; .reg .b16 mask; mov.u32 part, tile; mad.lo.u32 part, rank, 1024, part; shl.b32 ranks, 0x33, rank; \
         bfe.u32 ranks, ranks, 4, 4; cvt.u16.u32 mask, ranks; \
         @first cp.async.bulk.shared::cluster.global.{COUNTED}.multicast::cluster [part], [start], 1024, [gate], mask;"
    );
    let low_word = ".reg .u32 word; cvt.u32.u64 word, in0;";
    let mut forms = vec![
        counted("cp.async.bulk to another block", 2048, format!("@first cp.{between} {halves}")),
        counted("cp.async.bulk with multicast", 2048, multicast),
        counted(
            "st.async.v2.b64",
            2048,
            format!("st.async.shared::cluster.{COUNTED}.v2.b64 [far_cell], {{in0, in1}}, [far_gate];"),
        ),
    ];
    for how in ["add.u32", "min.s32", "inc.u32", "xor.b32"] {
        let red = format!(
            "{low_word} red.async.relaxed.cluster.shared::cluster.{COUNTED}.{how} [far_cell], word, [far_gate];"
        );
        forms.push(counted(&format!("red.async.{how}"), 512, red));
        let reduce = format!("@first cp.reduce.{between}.{how} {halves}");
        forms.push(counted(&format!("cp.reduce.async.bulk.shared::cluster.{how}"), 2048, reduce));
    }
    forms
}

pub fn all() -> Vec<InstructionForm> {
    let names =
        "clusterid.x nclusterid.x cluster_ctaid.x cluster_nctaid.x cluster_nctaid.y cluster_ctarank cluster_nctarank";
    let specials =
        names.split(' ').map(|name| form(format!("%{name}"), "b32", "b32", format!("mov.u32 out0, %{name};")));
    let is_explicit = form("%is_explicit_cluster", "b32", "pred", "mov.pred out0, %is_explicit_cluster;");
    specials.chain([is_explicit]).map(in_clusters).chain(accesses()).chain(copies()).collect()
}
