// The parameters and tables of the kernel in ntt_pass.cu. On the host, src/ops/ntt/passes/encode.rs writes them.
// The fused kernel shares the tile records and the numbering of items.
//
// A tile is the set of elements that one thread block transforms at a time, 32 for each thread. A tile may span a group
// of several matrix columns. An item of work is one tile of one column group.
#pragma once

#include "../primitives.cuh"

extern __shared__ __align__(128) char shared_bytes[];

template <typename T>
INLINE T& in_shared(u32 offset) {
    return *reinterpret_cast<T*>(shared_bytes + offset);
}

// A shared-memory buffer has 32 rows for each warp. These are the row lengths, in u64 words, for a fetched tile and for
// the exchange between two steps. src/ops/ntt/passes/exchange.rs explains how they avoid bank conflicts.
constexpr int INPUT_ROW = 36, EXCHANGE_ROW = 33;

// The source or the destination of a pass. The address of an element is the sum of the buffer's address and these byte
// offsets: `start`, group * `group_stride`, the tile's offset, the thread's offset, and `offsets[element]`.
struct End {
    // The kernel's buffer (0 for input, 1 for output, 2 for scratch), and the byte offset of the data in it.
    u64 buffer, start;
    u64 group_stride;
    u64 offsets[32];
    // The matrix column of each of a thread's elements, relative to the thread's first column.
    u32 columns[32];
};

struct Pass {
    End source, destination;
    // The shared-memory offset of each element that a thread fetches, relative to the thread's `place`.
    u32 places[32];
    // Byte offsets: of the `Thread` and `Tile` records in `tables`, and of the `Thread` records' copy in shared memory.
    u32 thread_records, tile_records, shared_records;
    // The size of one `Thread` record, which depends on the number of steps.
    u32 record_bytes;
    // The number of items, and log2 of the number of tiles in a column group. If `groups` is zero, consecutive items
    // are consecutive tiles. Otherwise it is the number of column groups, and consecutive items are consecutive groups.
    u32 items, log_tiles, groups;
    // The first `whole_groups` groups have all their columns, the next has `spare_columns`, and any others have none.
    u32 whole_groups, spare_columns;
    // The size of a tile in shared memory if some group lacks columns, and otherwise 0. The kernel initializes it.
    u32 blank_bytes;
    // Whether blocks get items round-robin (static scheduling), instead of claiming them from the work counter.
    u32 is_static;
    // Whether the tile is fetched 16 bytes at a time, instead of 8.
    u32 is_wide;
    // The number of the first step in stage names, such as the 3 of `ntt-3`.
    u32 first_step;
    // The flags of each step, from the enum below.
    u32 steps[5];
};

// The flags that describe one step of a pass.
enum : u32 {
    // A mask for the low three bits, which hold log2 of the number of points in the step's NTTs.
    LOG_RADIX = 7,
    // The value of those bits in a step that does no NTT.
    NO_RADIX = 7,
    // The step multiplies its results by a table of factors.
    MULTIPLIES = 1 << 3,
    // The results stay in registers for the next step, with no exchange through shared memory.
    KEEPS = 1 << 4,
    // This is the last step, and its results are stored at the destination.
    IS_LAST = 1 << 5,
    // The step starts the fetch of the next item.
    FETCHES = 1 << 6,
    // The step's exchange or fetch overwrites the shared memory that the step has read, so it needs a barrier first.
    OVERWRITES = 1 << 7,
    // The step claims the item after the next one.
    DRAWS = 1 << 8,
};

enum : u32 { SOURCE, DESTINATION };

// The column group and the tile of item `index`. `Pass` explains the other two arguments.
INLINE uint2 locate(u32 index, u32 log_tiles, u32 groups) {
    u32 group = index >> log_tiles, tile = index - (group << log_tiles);
    if (groups != 0) tile = index / groups, group = index % groups;
    return {group, tile};
}

// What one thread needs to know. It is the same for every item.
struct Thread {
    // For the source and the destination: the thread's byte offset within a tile, its first column, and (for the
    // source) the shared-memory offset to which it fetches.
    struct alignas(16) {
        u64 offset;
        u32 column, place;
    } ends[2];
    // For each step, in bytes: where the thread reads and writes shared memory, and its row's offset in the table of
    // factors. A record has entries only for the steps that the pass has.
    struct alignas(16) Step {
        u32 read, write, row;
    } steps[5];
};

// What a block needs to know about one tile.
struct Tile {
    // The tile's byte offsets at the source and at the destination.
    u64 offsets[2];
    // For each step, the byte offset of the tile's factors in `tables`. A fifth step never multiplies.
    u32 rows[4];
};
