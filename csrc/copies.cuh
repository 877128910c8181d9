// Copies and launches that run beside the arithmetic.
#pragma once

#include "primitives.cuh"

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts a copy of 16 bytes. The offset is a constant of the instruction, so a run of copies shares two registers.
template <int Offset = 0>
INLINE void copy_16(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0 + %2], [%1 + %2], 16;"
                 ::"r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "n"(Offset) : "memory");
}

// Closes a group of this thread's copies.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all its groups but the last.
INLINE void await_earlier_copies() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }

// Waits for all this thread's copies.
INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Starts a copy of 8 or 16 bytes. Only the larger can go round L1. L2 takes in the whole line, whose other parts
// neighbouring blocks are about to ask for.
template <int Bytes>
INLINE void copy_if(u32 wanted, u32 to, u64 from) {
#define COPY_IF(cache) \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async." cache ".shared.global.L2::128B [%1], [%2], %3; }" \
                 ::"r"(wanted), "r"(to), "l"(from), "n"(Bytes) : "memory")
    if constexpr (Bytes == 16) COPY_IF("cg");
    else COPY_IF("ca");
}

// nvcc would make a branch of an `if`.
INLINE void store_if(u32 wanted, u64 to, u64 word) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u64 [%1], %2; }"
                 ::"r"(wanted), "l"(to), "l"(word) : "memory");
}

// On sm_90, the next launch may start on each multiprocessor that this one leaves.
INLINE void allow_next_launch() {
    if constexpr (__CUDA_ARCH_LIST__ >= 900) asm volatile("griddepcontrol.launch_dependents;");
}

// A launch that has started early must touch no data before this.
INLINE void await_last_launch() {
    if constexpr (__CUDA_ARCH_LIST__ >= 900) asm volatile("griddepcontrol.wait;" ::: "memory");
}
