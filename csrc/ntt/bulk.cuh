// Bulk copies to shared memory, and the mbarriers that tell when they are done. These need sm_90.
#pragma once

#include "../copies.cuh"

// One thread's view of an mbarrier in shared memory. A thread that waits must wait for every phase in turn.
class Barrier {
    u32 phase = 0;

public:
    const u32 address;

    INLINE explicit Barrier(u64* word) : address(shared_address(word)) {}

    // One thread calls this, and the block must synchronise before any other uses the barrier.
    INLINE void init(u32 arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
    }

    INLINE void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }

    // Arrives, and makes the phase last until bulk copies have brought `bytes` bytes.
    INLINE void arrive_expecting(u32 bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
    }

    // Waits for the present phase to end. The next wait is still for that phase, and returns at once.
    INLINE void peek() const {
        asm volatile("{\n\t"
                     ".reg .pred landed;\n"
                     "AGAIN:\n\t"
                     "mbarrier.try_wait.parity.shared::cta.b64 landed, [%0], %1;\n\t"
                     "@!landed bra AGAIN;\n\t"
                     "}" ::"r"(address), "r"(phase) : "memory");
    }

    INLINE void wait() {
        peek();
        phase ^= 1;
    }
};

// Orders the ordinary accesses to shared memory that this thread has seen before the bulk copies that it starts later.
INLINE void fence_shared_for_bulk() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Orders the ordinary accesses to global memory that this thread has seen before the bulk copies that it starts later.
INLINE void fence_global_for_bulk() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

// Starts a copy of `bytes` bytes, a multiple of 16, which signals `done`.
INLINE void copy_bulk(void* to, const void* from, u32 bytes, const Barrier& done) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(done.address)
                 : "memory");
}

// The driver's description of a tensor in global memory, and of the box that one copy takes from it.
struct alignas(64) TensorMap {
    char bytes[128];
};

// Starts a copy of the box at (0, 0, 0, 0, `position`) of a five-dimensional tensor, which signals `done`.
INLINE void copy_box(void* to, const TensorMap& map, u32 position, u64 policy, const Barrier& done) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
                 "[%0], [%1, {%2, %2, %2, %2, %3}], [%4], %5;"
                 ::"r"(shared_address(to)), "l"(&map), "r"(0), "r"(position), "r"(done.address), "l"(policy)
                 : "memory");
}

// Asks for that box to be brought into L2.
INLINE void prefetch_box(const TensorMap& map, u32 position) {
    asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %1, %1, %1, %2}];"
                 ::"l"(&map), "r"(0), "r"(position) : "memory");
}

// Asks for the map itself to be brought into the copy engine's cache.
INLINE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }
