// The parameters and tables of the kernel in ntt_fused.cu, and the layout of its shared memory. On the host,
// src/ops/ntt/passes/fused/ writes them. ntt_pass.cuh explains tiles, items and column groups.
#pragma once

#include "bulk.cuh"
#include "ntt_pass.cuh"

// The threads that do arithmetic. One more warp follows them, in which one thread fetches.
constexpr u32 WORKERS = 128, TILE_BYTES = 8 * 32 * WORKERS;
// The limbs of the exchange form 32 rows of this length. A row's padding lets the host avoid bank conflicts.
constexpr int LIMBS_ROW = 145;

// The steps that a pass can have, in order. Only the last two are in every pass.
enum : u32 { SCALE, HEAD, FIRST, SECOND };

struct FusedPass {
    // The destination's buffer (0 for input, 1 for output, 2 for scratch), and the byte offset of the data in it.
    u64 buffer, start;
    // The bytes between two column groups, at the source and at the destination.
    u64 group_strides[2];
    // The byte offset at the destination of a thread's output g + 4 k is at index 8 g + k.
    u64 offsets[32];
    // A tile is fetched as 2^`log_boxes` equal boxes. Each has a position in the source's tensor, in units of 16
    // bytes, relative to the tile's.
    u32 log_boxes, box_positions[8];
    // For each step, the bytes of factors that a tile needs, or 0 if the step does not multiply.
    u32 table_bytes[4];
    // The byte offsets in `tables` of the `Worker` and `Tile` records.
    u32 worker_records, tile_records;
    // These two are as in `Pass`. The groups from `whole_groups` on are neither loaded nor stored.
    u32 log_tiles, groups, whole_groups;
    // log2 of the number of points in the NTTs of step FIRST, and that step's number in stage names.
    u32 log_radix, number;
    // For the source and the destination, whether the data should be the first to leave L2.
    u32 is_last_use[2];
    // Whether L2 may drop a tile that has been fetched, without writing it back. Each tile must then be contiguous.
    u32 discards;
    // Whether to ask L2 for a tile before shared memory has room for it.
    u32 prefetches;
};

// The work of a launch: one pass, or two passes as a pipeline. In a pipeline the second pass reads what the first has
// written a moment earlier, while that is still in L2.
//
// A block takes a ticket n from the work counter. It does item n of the first pass and then item n - `lead` of the
// second, if they exist. A bundle is a run of 2^`log_bundle` items, and a bundle of the second pass reads only what the
// same bundle of the first pass writes. `lead` is at least a bundle, so an item waits only for earlier tickets.
struct Work {
    FusedPass passes[2];
    u32 pass_count, items, lead, log_bundle;
    // The byte offset in `tables` of a counter for each bundle. Each is zero before and after a launch.
    u32 counters;
    // Whether some items are not loaded, so that the kernel must initialize its buffer.
    u32 is_blank;
};

// The tensor that each pass reads. Its last dimension has a stride of 16 bytes, so a box can start anywhere.
struct Sources {
    TensorMap maps[2];
};

// What one worker thread needs to know about one pass. All but the first are byte offsets in shared memory.
struct alignas(16) Worker {
    // Its byte offset within a tile at the destination.
    u64 offset;
    // Where step FIRST reads its words and writes its limbs, and where step SECOND reads its limbs.
    u32 read_words, write_limbs, read_limbs;
    // Its row of factors for each step. That of step SECOND is not copied, and is an offset in the tile's factors.
    u32 rows[4];
};

// What the workers need to know about the item that has been fetched.
struct alignas(16) Fetched {
    u64 destination;
    // `pass` is 0 or 1, or one of the two messages below.
    u32 pass, is_stored;
    // The address of a tile that the workers should discard from L2, or 0.
    u64 dead_tile;
    // `last_factors` is the offset in `tables` of the tile's factors for step SECOND.
    u32 index, last_factors;
};
enum : u32 { NO_WORK = 2, NO_MORE_WORK };

struct Shared {
    // First the tile's words, followed by the factors of steps SCALE and HEAD. Then the limbs of the exchange.
    Limbs buffer[32 * LIMBS_ROW];
    // The factors of step FIRST, in up to 32 padded rows.
    Twiddle twiddles[32 * 33];
    Worker workers[2][WORKERS];
    Fetched item;
    // The fetcher and its copies arrive at `full`. Each worker arrives at `empty` when it is done with shared memory.
    // A named barrier would do for that, but compute-sanitizer then reports a race.
    u64 full, empty;
};
