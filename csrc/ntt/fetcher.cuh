// The fetcher of the fused kernel: the one thread of a block that claims items, starts their copies, and synchronises
// with other blocks. Each of those has a long latency, which the workers then never see.
#pragma once

#include "../unroll.cuh"
#include "l2.cuh"
#include "ntt_fused.cuh"

// The counter of one bundle of a pipeline. Each of the bundle's items increments it: in the first pass after its
// stores, and in the second after its wait. The last increment wraps it back to zero.
struct Bundle {
    u32* counter;
    u32 items;

    INLINE void report_stored() const {
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(__cvta_generic_to_global(counter)) : "memory");
    }

    INLINE bool is_stored() const {
        u32 count;
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                     : "=r"(count) : "l"(__cvta_generic_to_global(counter)) : "memory");
        return count >= items;
    }

    INLINE void report_seen() const { atomicInc(counter, 2 * items - 1); }
};

class Fetcher {
    Shared& shared;
    const Work& work;
    char* const tables;
    Barrier full, empty;
    // Whether the workers have an item.
    bool is_busy = false;
    // The counters of the workers' item and of the one before it, if those are of the first pass of a pipeline. When
    // the workers arrive at `empty`, they have stored the earlier of the two.
    u32 *current = nullptr, *earlier = nullptr;

    // Waits until shared memory may be overwritten.
    INLINE void await_workers() {
        if (is_busy) empty.wait();
        fence_shared_for_bulk();
    }

    INLINE void report_earlier() {
        if (earlier != nullptr) Bundle{earlier}.report_stored();
        earlier = nullptr;
    }

    // Hands the workers an item with nothing to do. They arrive at `empty` as for any other.
    INLINE void send(u32 message) {
        await_workers();
        shared.item.pass = message;
        full.arrive();
        report_earlier();
        earlier = current, current = nullptr;
    }

    INLINE void fetch_factors(const FusedPass& pass, const Tile& tile) const {
        char* const words = reinterpret_cast<char*>(shared.buffer) + TILE_BYTES;
        void* const places[] = {words, words + pass.table_bytes[SCALE], shared.twiddles};
        unroll<3>([&](auto step) {
            const u32 bytes = pass.table_bytes[step];
            if (bytes != 0) copy_bulk(places[step], tables + tile.rows[step], bytes, full);
        });
    }

    // `source` is the tile's byte offset in the tensor.
    INLINE void fetch_tile(const FusedPass& pass, const TensorMap& map, u64 source) const {
        const u64 policy = cache_policy(pass.is_last_use[SOURCE]);
#pragma unroll 1
        for (u32 box = 0; box < 1 << pass.log_boxes; box++) {
            char* const to = reinterpret_cast<char*>(shared.buffer) + box * (TILE_BYTES >> pass.log_boxes);
            copy_box(to, map, source / 16 + pass.box_positions[box], policy, full);
        }
    }

public:
    INLINE Fetcher(Shared& shared, const Work& work, char* tables)
        : shared(shared), work(work), tables(tables), full(&shared.full), empty(&shared.empty) {}

    // Hands item `index` of pass `number` to the workers. `buffer` is the one that the pass writes. The addresses
    // are computed before the workers are waited for, since the next tile is then needed soon.
    INLINE void fetch(u32 number, u32 index, const TensorMap& map, char* buffer, char* scratch) {
        const FusedPass& pass = work.passes[number];
        const auto [group, tile_number] = locate(index, pass.log_tiles, pass.groups);
        const Tile tile = reinterpret_cast<const Tile*>(tables + pass.tile_records)[tile_number];
        const u64 source = group * pass.group_strides[SOURCE] + tile.offsets[SOURCE];
        const u64 start = __cvta_generic_to_global(buffer) + pass.start;
        const u64 destination = start + group * pass.group_strides[DESTINATION] + tile.offsets[DESTINATION];
        const Bundle bundle{reinterpret_cast<u32*>(tables + work.counters) + (index >> work.log_bundle),
                            1u << work.log_bundle};
        const bool exists = group < pass.whole_groups;
        if (!is_busy) prefetch_map(map);
#pragma unroll 1
        for (u32 box = 0; is_busy && exists && pass.prefetches && box < 1 << pass.log_boxes; box++) {
            prefetch_box(map, source / 16 + pass.box_positions[box]);
        }

        if (!is_busy && number == 1) await_last_launch();
        const bool is_ready = number == 0 || bundle.is_stored();
        if (is_ready && number == 1) fence_global_for_bulk();
        await_workers();
        if (!is_ready) {
            // The missing item may be this block's own.
            report_earlier();
            while (!bundle.is_stored()) __nanosleep(100);
            fence_global_for_bulk();
        }
        const u64 in_scratch = __cvta_generic_to_global(scratch) + source;
        const u64 dead_tile = exists && pass.discards && in_scratch % 128 == 0 ? in_scratch : 0;
        shared.item = {destination, number, exists, dead_tile, index, tile.rows[SECOND]};
        const u32* const bytes = pass.table_bytes;
        full.arrive_expecting((exists ? TILE_BYTES : 0) + bytes[SCALE] + bytes[HEAD] + bytes[FIRST]);
        // The first factors can be fetched before the previous launch ends. Later, the slower tile goes first.
        if (!is_busy) fetch_factors(pass, tile), await_last_launch();
        if (exists) fetch_tile(pass, map, source);
        if (is_busy) fetch_factors(pass, tile);
        is_busy = true;

        report_earlier();
        earlier = current, current = number + 1 < work.pass_count ? bundle.counter : nullptr;
        if (number == 1) bundle.report_seen();
    }

    // Stands in for an item of the first pass that does not exist. The next item may then have to wait for the
    // workers' present one, so the fetcher must be able to learn that they have stored it.
    INLINE void skip() {
        if (current != nullptr) send(NO_WORK);
    }

    // Tells the workers that there are no more items, and reports their last stores.
    INLINE void finish() {
        send(NO_MORE_WORK);
        empty.wait();
        report_earlier();
    }
};
