// Lets a series of identical launches overlap on sm_90. With static scheduling, block b of every launch has the same
// transforms. So it need not wait for the whole of the previous launch, but only for that launch's block b.
//
// This cannot deadlock: CUDA starts a launch early only when every block of the previous one has allowed it, and so is
// resident. Nothing but the same launch may directly precede such a launch in its stream, or else a copy or an event.
#pragma once

#include "bulk.cuh"

// The ticket lock of one block number. Each has its own sector of L2. One thread of the block uses it.
struct alignas(32) Turns {
    // How many launches have taken a ticket, and how many have finished. The two are equal between series.
    u32 taken, finished;

    // Returns when the earlier launches have stored this block's transforms. Call it before `allow_next_launch`, so
    // that the launches take their tickets in order.
    INLINE void await() {
        const u32 ticket = atomicAdd(&taken, 1);
        u32 seen;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen) : "l"(__cvta_generic_to_global(&finished)) : "memory");
        } while (seen != ticket);
    }

    // The block must synchronise between its last store and this.
    INLINE void pass_on() {
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(__cvta_generic_to_global(&finished)) : "memory");
    }
};
