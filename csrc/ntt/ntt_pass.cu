// The general pass kernel: one pass of an NTT of any size, order, root and layout. A pass reads and writes every
// element once.
//
// A block takes a tile (32 words for each thread) through up to five steps, and fetches its next tile at the same time.
// In a step, each thread does NTTs on its 32 words, normalizes them, may multiply them by a table of factors, and
// exchanges them with other threads through shared memory. The host's tables, described in ntt_pass.cuh, decide where
// every word goes.
//
// A global load takes about 2000 cycles while tiles are streaming, and a multiprocessor has only eight warps to hide
// that latency. So the thread and tile records are read from shared memory, and a step loads its factors long before it
// needs them.

#include "../copies.cuh"
#include "ntt_pass.cuh"
#include "ntt_step.cuh"

// One item of work: a tile of a column group. Shared memory starts with three of these, for the block's current item
// and the next two.
struct alignas(64) Item {
    Tile tile;
    u32 index, group;
    // The number of columns that the group has: 2^30 stands for all of them, and an item past the last has 0.
    u32 columns;
};

// The byte offset in shared memory of the fetched tile, which follows the three items.
constexpr u32 INPUT_START = 256;

// Fills in item number `index`, which may be past the last item. The tile record arrives by an asynchronous copy.
INLINE void describe(Item& item, u32 index, const Pass& pass, const char* tables) {
    const auto [group, tile] = locate(min(index, pass.items - 1), pass.log_tiles, pass.groups);
    const char* const record = tables + pass.tile_records + sizeof(Tile) * tile;
    copy_16<0>(&item.tile, record), copy_16<16>(&item.tile, record);
    const bool exists = index < pass.items && group <= pass.whole_groups;
    item.index = index, item.group = group;
    item.columns = !exists ? 0 : group < pass.whole_groups ? 1 << 30 : pass.spare_columns;
}

// One thread's 32 elements of an item, at the source or at the destination.
struct Part {
    const Pass& pass;
    const End& end;
    u64 at;
    u32 place;
    // The number of the group's columns from this thread's first column on.
    int columns;

    INLINE bool has(u32 element) const { return int(end.columns[element]) < columns; }

    // Starts the asynchronous copies of the elements into shared memory.
    INLINE void fetch() const {
        if (pass.is_wide && pass.spare_columns == 0) {
            if (columns <= 0) return;
            unroll<16>([&](auto i) { copy_if<16>(true, place + pass.places[i], at + end.offsets[i]); });
            return;
        }
#pragma unroll 4
        for (u32 i = 0; i < (pass.is_wide ? 16 : 32); i++) {
            copy_if<16>(has(i) && pass.is_wide, place + pass.places[i], at + end.offsets[i]);
            copy_if<8>(has(i) && !pass.is_wide, place + pass.places[i], at + end.offsets[i]);
        }
    }

    INLINE void store(const u64 (&word)[32]) const {
        if (pass.spare_columns != 0) unroll<32>([&](auto j) { store_if(has(j), at + end.offsets[j], word[j]); });
        else if (columns > 0) unroll<32>([&](auto j) { store_if(true, at + end.offsets[j], word[j]); });
    }
};

// Reads a thread's 32 words from shared memory: one column, starting at byte `read`, of rows that are `Row` words long.
template <int Row>
INLINE void load(u64 (&word)[32], u32 read, u32 number) {
    unroll<32>([&](auto j) {
        word[j] = in_shared<u64>(read + 8 * Row * j);
        STAGE_NUMBERED_AS("load", "u64", number, j, word[j]);
    });
}

// `tables` starts with the atomic work counter, which is zero before and after each kernel launch.
extern "C" __global__ void __launch_bounds__(256, 1)
ntt_pass(char* input, char* output, char* scratch, char* tables, const __grid_constant__ Pass pass) {
    const Thread& thread = in_shared<Thread>(pass.shared_records + pass.record_bytes * threadIdx.x);
    const auto part = [&](u32 slot, u32 kind) {
        const End& end = kind == SOURCE ? pass.source : pass.destination;
        const Item& item = in_shared<Item>(slot);
        const auto [offset, column, place] = thread.ends[kind];
        const u64 buffer = __cvta_generic_to_global(end.buffer == 0 ? input : end.buffer == 1 ? output : scratch);
        const u64 at = buffer + end.start + item.group * end.group_stride + item.tile.offsets[kind] + offset;
        return Part{pass, end, at, shared_address(shared_bytes) + place, int(item.columns - column)};
    };

    allow_next_launch();
#pragma unroll 1
    for (u32 at = 16 * threadIdx.x; at < pass.record_bytes * blockDim.x; at += 16 * blockDim.x) {
        copy_16(shared_bytes + pass.shared_records + at, tables + pass.thread_records + at);
    }
    if (threadIdx.x < 2) {
        describe(in_shared<Item>(sizeof(Item) * threadIdx.x), blockIdx.x + gridDim.x * threadIdx.x, pass, tables);
    }
    await_copies();
    // Missing columns are transformed too, though never stored, so their shared memory must be initialized.
#pragma unroll 1
    for (u32 at = 8 * threadIdx.x; at < pass.blank_bytes; at += 8 * blockDim.x) {
        in_shared<u64>(INPUT_START + at) = at * 0x9E3779B97F4A7C15;
    }
    __syncthreads();
    await_last_launch();
    part(0, SOURCE).fetch();

#pragma unroll 1
    for (u32 now = 0, next = sizeof(Item), later = 2 * sizeof(Item);;) {
        u64 word[32];
        Thread::Step offsets = thread.steps[0];
        await_copies();
        __syncthreads();
        MARK_ITEM(in_shared<Item>(now).index);
        load<INPUT_ROW>(word, offsets.read, pass.first_step);

#pragma unroll 1
        for (u32 step = 0;; step++) {
            const u32 flags = pass.steps[step], number = pass.first_step + step;
            const bool claims = (flags & DRAWS) && threadIdx.x == 0;
            const u32 row = offsets.row + in_shared<Item>(now).tile.rows[step % 4];
            u32 claimed;
            ulonglong2 factors[16];
            const auto start_loads = [&] {
                if (flags & OVERWRITES) __syncthreads();
                // The counter is incremented once for each item, so it wraps back to zero by the end of the launch.
                if (claims && !pass.is_static) claimed = atomicInc(reinterpret_cast<u32*>(tables), pass.items - 1);
                if (flags & MULTIPLIES) {
                    // The factors are in Montgomery form. The rows of 32 threads are interleaved, two factors at a
                    // time.
                    const auto* const first = reinterpret_cast<const ulonglong2*>(tables + row);
                    unroll<16>([&](auto pair) { factors[pair] = __ldg(first + 32 * pair); });
                }
                if (flags & FETCHES) part(next, SOURCE).fetch();
            };
            const u32 log_radix = flags & LOG_RADIX;
            if (log_radix == 5) transform<5>(word, number, start_loads);
            else if (log_radix == 4) transform<4>(word, number, start_loads);
            else if (log_radix == 3) transform<3>(word, number, start_loads);
            else if (log_radix == NO_RADIX) start_loads();
            else if (log_radix == 2) transform<2>(word, number, start_loads);
            else if (log_radix == 1) transform<1>(word, number, start_loads);
            else transform<0>(word, number, start_loads);

            if (flags & MULTIPLIES) {
                unroll<32>([&](auto j) {
                    word[j] = multiplied(word[j], j % 2 == 0 ? factors[j / 2].x : factors[j / 2].y, number, j);
                });
            }
            if (claims) {
                const u32 index = pass.is_static ? in_shared<Item>(next).index + gridDim.x : 2 * gridDim.x + claimed;
                describe(in_shared<Item>(later), index, pass, tables);
            }
            if (flags & IS_LAST) break;

            const u32 write = offsets.write;
            offsets = thread.steps[step + 1];
            if (flags & KEEPS) continue;
            unroll<32>([&](auto j) { in_shared<u64>(write + 8 * j) = word[j]; });
            __syncthreads();
            load<EXCHANGE_ROW>(word, offsets.read, number + 1);
        }
        // The vote tells ptxas that all lanes have the same value.
        const bool is_done = __any_sync(~0u, in_shared<Item>(next).index >= pass.items);
        part(now, DESTINATION).store(word);
        if (is_done) break;
        const u32 finished = now;
        now = next, next = later, later = finished;
    }
    // No asynchronous copy may still be writing to shared memory when the block exits.
    await_copies();
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: ntt-pass-sm80 -arch=sm_80
// module: ntt-pass-sm90 -arch=sm_90
