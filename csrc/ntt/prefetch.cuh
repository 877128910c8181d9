// How the tuned NTT-1024 kernel copies a warp's next transform into shared memory while it computes the current one.
#pragma once

#include "../copies.cuh"
#include "kernel.cuh"

// `Prefetch` fetches one transform at a time for one warp. The warp must synchronise between its last use of the buffer
// and `start`. After `wait`, every lane may read the whole buffer.
#if __CUDA_ARCH__ >= 900

// On sm_90, one lane starts a bulk copy of the whole 8 KB, which signals an mbarrier in shared memory when it is done.
class Prefetch {
    u32 barrier, phase = 0;

public:
    // The block must synchronise before the first `wait`.
    INLINE explicit Prefetch(u64* barrier_word) : barrier(shared_address(barrier_word)) {
        if (lane_id() == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
        // ptxas turns mbarrier.init into a warp-wide instruction, so lane 0 must not reach `start` ahead of the others.
        __syncwarp();
    }

    INLINE void start(void* buffer, const u64* transform) {
        if (lane_id() != 0) return;
        asm volatile("fence.proxy.async.shared::cta;\n\t"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], 8192;\n\t"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 8192, [%2];"
                     ::"r"(shared_address(buffer)), "l"(__cvta_generic_to_global(transform)), "r"(barrier) : "memory");
    }

    INLINE void wait() {
        asm volatile("{\n\t"
                     ".reg .pred landed;\n"
                     "AGAIN:\n\t"
                     "mbarrier.try_wait.parity.shared::cta.b64 landed, [%0], %1;\n\t"
                     "@!landed bra AGAIN;\n\t"
                     "}" ::"r"(barrier), "r"(phase) : "memory");
        phase ^= 1;
    }
};

#else

// Before sm_90, each lane starts 16 asynchronous copies of 16 bytes.
struct Prefetch {
    INLINE explicit Prefetch(u64*) {}

    INLINE void start(void* buffer, const u64* transform) {
        unroll<16>([&](auto piece) { copy_16<512 * piece>((u64*)buffer + 2 * lane_id(), transform + 2 * lane_id()); });
    }

    INLINE void wait() {
        await_copies();
        __syncwarp();
    }
};

#endif
