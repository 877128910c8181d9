// What the host tells the pass kernel. src/transform/encode.rs writes all of it.
#pragma once

#include "../primitives.cuh"

// Shared memory holds 32 rows for each warp. src/transform/exchange.rs gives the reasons for their lengths, in words.
constexpr int INPUT_ROW = 36, EXCHANGE_ROW = 33;

// One end of a pass. An element's address is the sum of the bytes to its group, its tile, its thread and itself.
struct End {
    // Which of the kernel's three buffers, and where in it.
    u64 buffer, start;
    u64 group_stride;
    u64 offsets[32];
    // The column of each element, less that of its thread.
    u32 columns[32];
};

struct Pass {
    End source, destination;
    // Where each fetched element goes in shared memory, less its thread's place.
    u32 places[32];
    // Where the records of the threads and of the tiles are among the tables, and the threads' in shared memory.
    u32 thread_records, tile_records, shared_records;
    // The bytes of one thread's.
    u32 record_bytes;
    // An item is one tile of one group of columns. The tiles change fastest, unless `groups` is not zero.
    u32 items, log_tiles, groups;
    // So many groups have all their columns, the next has `spare_columns`, and any others have none.
    u32 whole_groups, spare_columns;
    // If any columns are missing, the bytes of a tile in shared memory.
    u32 blank_bytes;
    // Whether blocks take items in turn, and not as they become ready.
    u32 is_dealt;
    // Whether 16 bytes are fetched at a time.
    u32 is_wide;
    // The number that marks give to the first step.
    u32 first_step;
    u32 steps[5];
};

// What a step does.
enum : u32 {
    LOG_RADIX = 7,
    // In place of that: it transforms nothing.
    NO_RADIX = 7,
    // Its results are multiplied by a table.
    MULTIPLIES = 1 << 3,
    // They stay in their registers for the next step.
    KEEPS = 1 << 4,
    // They go to the destination.
    IS_LAST = 1 << 5,
    // It starts to fetch the next item.
    FETCHES = 1 << 6,
    // It or that fetch overwrites the memory that it has read.
    OVERWRITES = 1 << 7,
    // It finds the item after the next.
    DRAWS = 1 << 8,
};

enum : u32 { SOURCE, DESTINATION };

struct Thread {
    struct alignas(16) {
        u64 offset;
        u32 column, place;
    } ends[2];
    // Only those of the pass's steps are there.
    struct alignas(16) Step {
        u32 read, write, row;
    } steps[5];
};

struct Tile {
    u64 offsets[2];
    // Its rows in the steps' tables. A fifth step has none.
    u32 rows[4];
};
