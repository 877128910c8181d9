// The arithmetic of one step of a pass. A thread's 32 words are 32 / r independent NTTs of r points, with the root
// 64^(32 / r).
//
// Word j (32 / r) + s is input j of NTT number s, and afterwards holds output j of that NTT.
#pragma once

#include "../marks.cuh"
#include "ntt8.cuh"

// Adds -1, written as -1 + 2^24 * 2^29 - 2^48 * 32. Adding this to input 0 of an NTT adds it to every output. Each
// output then has the large limb 1 that `normalize_lifted` requires, and that primitive's + 1 cancels the -1.
INLINE Limbs lifted(Limbs x) { return x + Limbs{-1, 1 << 29, -32, 0}; }

// Does the step's NTTs of 2^LogRadix points, and calls `put(index, limbs)` for each output. If `Lifts`, the outputs are
// lifted. `has_read` is called as soon as every input has been read.
template <int LogRadix, bool Lifts, typename HasRead, typename Put>
INLINE void butterflies(const u64 (&word)[32], HasRead has_read, Put put) {
    // The words are arranged in 4 rows of 8, and each row is then finished independently. For 16 or 32 points, the
    // first layer is an NTT-4 down each column, and row g holds output g of those NTT-4s.
    Limbs rows[4][8];
    unroll<8>([&](auto j) {
        unroll<4>([&](auto g) {
            const int index = LogRadix >= 4 ? j + 8 * g : g + 4 * j;
            rows[g][j] = Lifts && index < 32 >> LogRadix ? lifted(split(word[index])) : split(word[index]);
        });
        if constexpr (LogRadix >= 4) ntt4(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
    });
    has_read();

    unroll<4>([&](auto row) {
        constexpr int g = row;
        Limbs(&x)[8] = rows[g];
        if constexpr (LogRadix == 5) unroll<8>([&](auto j) { x[j] = shift_root32<j * g>(x[j]); });
        if constexpr (LogRadix == 4) unroll<8>([&](auto j) { x[j] = shift_root32<j / 2 * 2 * g>(x[j]); });
        if constexpr (LogRadix == 5 || LogRadix == 3) {
            ntt8(x, [&](auto k, Limbs value) { put(g + 4 * k, value); });
        } else if constexpr (LogRadix == 4 || LogRadix == 2) {
            unroll<2>([&](auto s) { ntt4(x[s], x[s + 2], x[s + 4], x[s + 6]); });
            unroll<8>([&](auto i) { put(LogRadix == 4 ? 2 * g + i / 2 * 8 + i % 2 : g + 4 * i, x[i]); });
        } else {
            unroll<8>([&](auto i) {
                put(g + 4 * i, LogRadix == 0 ? x[i] : i < 4 ? x[i] + x[i ^ 4] : x[i ^ 4] - x[i]);
            });
        }
    });
}

// Turns a lifted output into its canonical word. `number` is the step's number in stage names.
INLINE u64 finished(Limbs value, u32 number, u32 index) {
    STAGE_NUMBERED_LIMBS("ntt", number, index, value);
    const u64 word = normalize_lifted(value);
    STAGE_NUMBERED("normalize", number, index, word);
    return word;
}

// Multiplies a step's result by a factor in Montgomery form.
INLINE u64 multiplied(u64 word, u64 factor, u32 number, u32 index) {
    const u64 product = mont_mul(word, factor);
    STAGE_NUMBERED("twiddle", number, index, product);
    return product;
}

// Does the step's NTTs in place, with canonical results. `start_loads` is called as soon as every input has been read,
// so that its loads overlap with the arithmetic.
template <int LogRadix, typename StartLoads>
INLINE void transform(u64 (&word)[32], u32 number, StartLoads start_loads) {
    const auto put = [&](int index, Limbs value) { word[index] = finished(value, number, index); };
    butterflies<LogRadix, true>(word, start_loads, put);
}
