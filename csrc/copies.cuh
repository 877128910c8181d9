// Asynchronous copies to shared memory, predicated stores, and overlap between consecutive kernel launches.
#pragma once

#include "primitives.cuh"

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts an asynchronous copy of 16 bytes from global to shared memory. `Offset` is added to both addresses as an
// immediate, so a series of copies can share two address registers.
template <int Offset = 0>
INLINE void copy_16(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0 + %2], [%1 + %2], 16;"
                 ::"r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "n"(Offset) : "memory");
}

// Commits the copies that this thread has started since its last commit, as one group.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's committed groups except the most recent one.
INLINE void await_earlier_copies() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }

// Waits for all of this thread's copies.
INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Starts an asynchronous copy of 8 or 16 bytes if `wanted` is not zero. Only a 16-byte copy can bypass L1. L2
// prefetches the whole 128-byte line, because neighbouring blocks are about to read the rest of it.
template <int Bytes>
INLINE void copy_if(u32 wanted, u32 to, u64 from) {
#define COPY_IF(cache) \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async." cache \
                 ".shared.global.L2::128B [%1], [%2], %3; }" \
                 ::"r"(wanted), "r"(to), "l"(from), "n"(Bytes) : "memory")
    if constexpr (Bytes == 16) COPY_IF("cg");
    else COPY_IF("ca");
}

// Stores `word` if `wanted` is not zero. It is a predicated instruction, where nvcc would compile an `if` to a branch.
INLINE void store_if(u32 wanted, u64 to, u64 word) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u64 [%1], %2; }"
                 ::"r"(wanted), "l"(to), "l"(word) : "memory");
}

// On sm_90, lets the next kernel launch start on each multiprocessor as soon as this launch is done with it. CUDA calls
// this programmatic dependent launch.
INLINE void allow_next_launch() {
    if constexpr (__CUDA_ARCH_LIST__ >= 900) asm volatile("griddepcontrol.launch_dependents;");
}

// On sm_90, waits for the previous kernel launch to finish. A launch that starts early must call this before it reads
// or writes any data.
INLINE void await_last_launch() {
    if constexpr (__CUDA_ARCH_LIST__ >= 900) asm volatile("griddepcontrol.wait;" ::: "memory");
}
