// An NTT-32 whose inputs are products in the Gaussian form. In that form its NTT-4s need no carries, and its shifts
// merge into the conversion back to limbs. ntt32.cuh has the decomposition.
#pragma once

#include "ntt8.cuh"

// Centres the limbs of a plain sum of 32 words on 0, by adding a representation of zero. Those limbs reach 2^29, and
// without this the Gaussian NTT-4 could overflow for some twiddle factors.
INLINE Limbs centred(Limbs sum) { return sum + Limbs{-(1 << 28), 16 - (1 << 28), 16, 0}; }

// Does the eight NTT-4s. `product(j, addend)` must return input j plus `addend`.
template <typename Product>
INLINE void ntt4s_of_products(Gauss (&y)[32], Product product) {
    unroll<8>([&](auto j) {
        // The NTT-4's inputs are the products a, b, c and d. A multiply-add includes an addition for free, so
        // even = a + c and odd = b + d come straight from `product`. Then a - c = 2a - even, and b - d = 2b - odd.
        const Gauss a = product(j, Gauss{0, 0}), even = product(j + 16, a), a_minus_c = (a - even) + a;
        const Gauss b = product(j + 8, Gauss{0, 0}), odd = product(j + 24, b), b_minus_d = (b - odd) + b;
        y[j] = even + odd;
        y[j + 8] = gauss_add<1>(a_minus_c, b_minus_d);
        y[j + 16] = even - odd;
        y[j + 24] = gauss_add<3>(a_minus_c, b_minus_d);
    });
}

// Does the shifts, and calls `finish(group, x)` with the inputs of each of the four NTT-8s, whose output k is output
// group + 4 k of the NTT-32. `mark(index, limbs)` sees each shifted element.
//
// This is a loop so that a kernel fits the 32 KB instruction cache. Only the shifts differ between iterations.
template <typename Mark, typename Finish>
INLINE void for_each_ntt8(const Gauss (&y)[32], Mark mark, Finish finish) {
    Limbs x[8];
    const auto cut_group = [&](auto group_index) {
        constexpr int group = group_index;
        unroll<8>([&](auto j) { mark(8 * group + j, x[j] = cut<group * j>(y[8 * group + j])); });
    };
    cut_group(Index<0>{});
#pragma unroll 1
    for (u32 group = 0;; group++) {
        finish(group, x);
        if (group == 0) cut_group(Index<1>{});
        else if (group == 1) cut_group(Index<2>{});
        else if (group == 2) cut_group(Index<3>{});
        else break;
        // This hides the counter from nvcc, which would otherwise duplicate the body for each value. It also makes the
        // three branches join. If each jumps back by itself, ptxas moves the cuts out of the loop and adds 96 moves.
        asm volatile("// The branches\n\t// join here." : "+r"(group));
    }
}
