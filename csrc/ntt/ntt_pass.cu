// One pass of a transform of any size, order, root and layout.
//
// A block takes a tile of 32 words for each thread through a few steps, and fetches its next tile meanwhile. In a step
// each thread transforms its words, normalizes them, may multiply them by a table, and hands them on through shared
// memory. Which word goes where is wholly a matter of the host's tables.
//
// A load from global memory takes about 2000 cycles while tiles stream by, and a multiprocessor has just eight warps. So
// records are read from shared memory, and a step asks for its factors long before it needs them.

#include "../copies.cuh"
#include "ntt_pass.cuh"
#include "ntt_step.cuh"

extern __shared__ __align__(128) char shared_bytes[];

template <typename T>
INLINE T& in_shared(u32 offset) {
    return *reinterpret_cast<T*>(shared_bytes + offset);
}

// Shared memory begins with three of these: the block's present item, and the two that follow.
struct alignas(64) Item {
    Tile tile;
    u32 index, group;
    // How many of the group's exist.
    u32 columns;
};

// The tile that is fetched comes after them.
constexpr u32 INPUT_START = 256;

// Starts to fill in an item, which may be past the last.
INLINE void describe(Item& item, u32 index, const Pass& pass, const char* tables) {
    const u32 within = min(index, pass.items - 1);
    u32 group = within >> pass.log_tiles, tile = within - (group << pass.log_tiles);
    if (pass.groups != 0) tile = within / pass.groups, group = within % pass.groups;
    const char* const record = tables + pass.tile_records + sizeof(Tile) * tile;
    copy_16<0>(&item.tile, record), copy_16<16>(&item.tile, record);
    const bool exists = index < pass.items && group <= pass.whole_groups;
    item.index = index, item.group = group;
    item.columns = !exists ? 0 : group < pass.whole_groups ? 1 << 30 : pass.spare_columns;
}

// A thread's part of an item, at one end.
struct Part {
    const Pass& pass;
    const End& end;
    u64 at;
    u32 place;
    // How many of the group's columns lie at this thread's or beyond.
    int columns;

    INLINE bool has(u32 element) const { return int(end.columns[element]) < columns; }

    // Starts to bring it to shared memory.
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

template <int Row>
INLINE void load(u64 (&word)[32], u32 read, u32 number) {
    unroll<32>([&](auto j) {
        word[j] = in_shared<u64>(read + 8 * Row * j);
        STAGE_NUMBERED_AS("load", "u64", number, j, word[j]);
    });
}

// The tables begin with a counter, which is zero before and after each launch.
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
    // Columns that do not exist are transformed too, so they get some value.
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
        Thread::Step mine = thread.steps[0];
        await_copies();
        __syncthreads();
        MARK_ITEM(in_shared<Item>(now).index);
        load<INPUT_ROW>(word, mine.read, pass.first_step);

#pragma unroll 1
        for (u32 step = 0;; step++) {
            const u32 flags = pass.steps[step], number = pass.first_step + step;
            const bool draws = (flags & DRAWS) && threadIdx.x == 0;
            const u32 row = mine.row + in_shared<Item>(now).tile.rows[step % 4];
            u32 ticket;
            ulonglong2 factors[16];
            const auto meanwhile = [&] {
                if (flags & OVERWRITES) __syncthreads();
                // One ticket is drawn for each item that is done, so the counter comes round to zero by itself.
                if (draws && !pass.is_dealt) ticket = atomicInc(reinterpret_cast<u32*>(tables), pass.items - 1);
                if (flags & MULTIPLIES) {
                    // A table has the rows of 32 threads side by side, two factors at a time, each times 2^64.
                    const auto* const first = reinterpret_cast<const ulonglong2*>(tables + row);
                    unroll<16>([&](auto pair) { factors[pair] = __ldg(first + 32 * pair); });
                }
                if (flags & FETCHES) part(next, SOURCE).fetch();
            };
            const u32 log_radix = flags & LOG_RADIX;
            if (log_radix == 5) transform<5>(word, number, meanwhile);
            else if (log_radix == 4) transform<4>(word, number, meanwhile);
            else if (log_radix == 3) transform<3>(word, number, meanwhile);
            else if (log_radix == NO_RADIX) meanwhile();
            else if (log_radix == 2) transform<2>(word, number, meanwhile);
            else if (log_radix == 1) transform<1>(word, number, meanwhile);
            else transform<0>(word, number, meanwhile);

            if (flags & MULTIPLIES) {
                unroll<32>([&](auto j) {
                    word[j] = mont_mul(word[j], j % 2 == 0 ? factors[j / 2].x : factors[j / 2].y);
                    STAGE_NUMBERED("twiddle", number, j, word[j]);
                });
            }
            if (draws) {
                const u32 index = pass.is_dealt ? in_shared<Item>(next).index + gridDim.x : 2 * gridDim.x + ticket;
                describe(in_shared<Item>(later), index, pass, tables);
            }
            if (flags & IS_LAST) break;

            const u32 write = mine.write;
            mine = thread.steps[step + 1];
            if (flags & KEEPS) continue;
            unroll<32>([&](auto j) { in_shared<u64>(write + 8 * j) = word[j]; });
            __syncthreads();
            load<EXCHANGE_ROW>(word, mine.read, number + 1);
        }
        // The vote tells ptxas that all lanes agree.
        const bool is_done = __any_sync(~0u, in_shared<Item>(next).index >= pass.items);
        part(now, DESTINATION).store(word);
        if (is_done) break;
        const u32 spent = now;
        now = next, next = later, later = spent;
    }
    // No copy may outlast the block's memory.
    await_copies();
}
