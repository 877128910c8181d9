// NTT-4 and NTT-8 in the limb form. Their roots of unity are powers of 2^24, which only rotate the limbs.
#pragma once

#include "../unroll.cuh"

// NTT-4 in place, with the root i = 2^48. ptxas fuses each pair of additions into one three-input addition, so this
// costs six instructions per limb. Two layers of radix-2 butterflies would cost eight.
INLINE void ntt4(Limbs& a, Limbs& b, Limbs& c, Limbs& d) {
    const Limbs sum = a + c, difference = a - c;
    const Limbs i_times_b = shift_root8<2>(b), i_times_d = shift_root8<2>(d);
    a = (sum + b) + d;
    c = (sum - b) - d;
    b = (difference + i_times_b) - i_times_d;
    d = (difference - i_times_b) + i_times_d;
}

// NTT-8 with the root 2^24. Calls `emit(k, X[k])` for each output, and overwrites x.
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
