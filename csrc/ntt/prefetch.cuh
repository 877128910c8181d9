// How the tuned NTT-1024 kernel copies a warp's next transform into shared memory while it computes the current one.
#pragma once

#include "bulk.cuh"
#include "kernel.cuh"

// `Prefetch` fetches one transform at a time for one warp. The warp must synchronise between its last use of the buffer
// and `start`. After `wait`, every lane may read the whole buffer.
#if __CUDA_ARCH__ >= 900

// On sm_90, one lane starts a bulk copy of the whole 8 KB, which signals an mbarrier in shared memory when it is done.
class Prefetch {
    // On an H100, 300 to 700 ns are about equally good for 3072 transforms, and with no delay it is 3% slower.
    static constexpr u32 WAVE_GAP_NS = 300;
    Barrier landed;

public:
    // The block must synchronise before the first `wait`.
    INLINE explicit Prefetch(u64* barrier_word) : landed(barrier_word) {
        if (lane_id() == 0) landed.init(1);
        // ptxas turns mbarrier.init into a warp-wide instruction, so lane 0 must not reach `start` ahead of the others.
        __syncwarp();
    }

    // The fence is needed only if the warp has used the buffer.
    INLINE void start(void* buffer, const u64* transform, bool is_used = true) {
        if (lane_id() != 0) return;
        if (is_used) fence_shared_for_bulk();
        landed.arrive_expecting(8192);
        copy_bulk(buffer, transform, 8192, landed);
    }

    // Starts a block's first fetches in waves, each with one warp for every scheduler. If all twelve warps
    // fetched at once, some schedulers would get no data until the last had arrived. The warps of a scheduler also stay
    // out of step, so that they need different pipes at any one time. `transform` is null for a warp that has none.
    INLINE void start_first(void* buffer, const u64* transform, u32 warp) {
        if (warp >= 4) {
            asm volatile("bar.sync %0, 64;" ::"r"(warp - 3) : "memory");
            __nanosleep(WAVE_GAP_NS);
        }
        if (transform != nullptr) start(buffer, transform, false);
        if (warp + 4 < blockDim.x / 32) {
            if (transform != nullptr) landed.peek();
            __syncwarp();
            asm volatile("bar.arrive %0, 64;" ::"r"(warp + 1) : "memory");
        }
    }

    INLINE void wait() { landed.wait(); }
};

#else

// Before sm_90, each lane starts 16 asynchronous copies of 16 bytes.
struct Prefetch {
    INLINE explicit Prefetch(u64*) {}

    INLINE void start(void* buffer, const u64* transform) {
        unroll<16>([&](auto piece) { copy_16<512 * piece>((u64*)buffer + 2 * lane_id(), transform + 2 * lane_id()); });
    }

    INLINE void start_first(void* buffer, const u64* transform, u32) {
        if (transform != nullptr) start(buffer, transform);
    }

    INLINE void wait() {
        await_copies();
        __syncwarp();
    }
};

#endif
