// Hints that tell the L2 cache which data to keep.
#pragma once

#include "../primitives.cuh"

// The cache policy for data that will not be used again if `is_last_use`, and otherwise the usual one.
INLINE u64 cache_policy(bool is_last_use) {
    u64 first, normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    return is_last_use ? first : normal;
}

// Stores `word` with a cache policy, if `wanted` is not zero.
INLINE void store_if(u32 wanted, u64 to, u64 word, u64 policy) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.L2::cache_hint.u64 [%1], %2, %3; }"
                 ::"r"(wanted), "l"(to), "l"(word), "l"(policy) : "memory");
}

// Lets L2 drop an aligned line of 128 bytes without writing it back to DRAM. Its contents become undefined.
INLINE void discard_line(u64 address) { asm volatile("discard.global.L2 [%0], 128;" ::"l"(address) : "memory"); }
