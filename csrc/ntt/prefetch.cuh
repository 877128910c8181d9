// The tuned kernel's fetch of its next transform.
#pragma once

#include "../copies.cuh"
#include "kernel.cuh"

// Fetches one transform at a time for a warp. Before `start`, the warp must have synchronised after its last use of
// the buffer. After `wait`, every lane may read all of it.
#if __CUDA_ARCH__ >= 900

// One lane hands the whole 8 KB to the copy engine, which reports to a barrier in shared memory.
class Prefetch {
    u32 barrier, phase = 0;

public:
    // The block must synchronise before the first `wait`.
    INLINE explicit Prefetch(u64* barrier_word) : barrier(shared_address(barrier_word)) {
        if (lane_id() == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
        // ptxas makes that an instruction of the whole warp, so `start` must not run ahead of the other lanes.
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

// Each lane copies 16 pieces of 16 bytes.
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
