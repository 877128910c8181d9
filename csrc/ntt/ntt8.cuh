// NTT-4 and NTT-8 on limbs, whose roots only rotate them.
#pragma once

#include "../unroll.cuh"

// In place, with the root 2^48. ptxas turns each pair of additions into one with three inputs, which makes six
// instructions for each limb where two layers of butterflies make eight.
INLINE void ntt4(Limbs& a, Limbs& b, Limbs& c, Limbs& d) {
    const Limbs sum = a + c, difference = a - c;
    const Limbs turned_b = shift_root8<2>(b), turned_d = shift_root8<2>(d);
    a = (sum + b) + d;
    c = (sum - b) - d;
    b = (difference + turned_b) - turned_d;
    d = (difference - turned_b) + turned_d;
}

// With the root 2^24. It calls `emit(k, X[k])` for each output, and spoils x.
template <typename Emit>
INLINE void ntt8(Limbs* x, Emit emit) {
    ntt4(x[0], x[2], x[4], x[6]);
    ntt4(x[1], x[3], x[5], x[7]);
    unroll<4>([&](auto k) {
        const Limbs even = x[2 * k], odd = shift_root8<k>(x[2 * k + 1]);
        emit(k, even + odd);
        emit(Index<k + 4>{}, even - odd);
    });
}
