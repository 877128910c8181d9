// NTT-32 in one thread's registers, with the root 64: eight NTT-4s, shifts, and four NTT-8s.
//
// With j = 8 j1 + j2 and k = k1 + 4 k2, 64^(jk) = (2^48)^(j1 k1) * 64^(j2 k1) * (2^24)^(j2 k2).
#pragma once

#include "kernel.cuh"
#include "ntt8.cuh"

// `Half` is 1 in an NTT-1024's first NTT-32 and 2 in its second, whose stage names end in "-2".
#define STAGE_OF_HALF(name, index, v)                         \
    if constexpr (Half == 1) { STAGE_LIMBS(name, index, v); } \
    else { STAGE_LIMBS(name "-2", index, v); }

// Calls `emit(k, X[k])` for each output, and overwrites x. No limb of an output exceeds the sum of 32 input limbs.
template <int Half, typename Emit>
INLINE void ntt32(Limbs (&x)[32], Emit emit) {
    unroll<8>([&](auto j2) { ntt4(x[j2], x[j2 + 8], x[j2 + 16], x[j2 + 24]); });
    unroll<32>([&](auto index) { STAGE_OF_HALF("ntt4", index, x[index]); });
    unroll<4>([&](auto k1) {
        constexpr int row = k1;
        unroll<8>([&](auto j2) {
            Limbs& element = x[8 * row + j2];
            element = shift_root32<row * j2>(element);
            STAGE_OF_HALF("shift", 8 * row + j2, element);
        });
        ntt8(x + 8 * row, [&](auto k2, Limbs value) {
            STAGE_OF_HALF("ntt8", row + 4 * k2, value);
            emit(Index<row + 4 * k2>{}, value);
        });
    });
}
