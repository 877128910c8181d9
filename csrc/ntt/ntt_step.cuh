// The arithmetic of one step: a thread's 32 words are 32 / r transforms of r points, with the root 64^(32 / r).
//
// Word j (32 / r) + s is input j of transform s, and the outputs are numbered likewise.
#pragma once

#include "../marks.cuh"
#include "ntt8.cuh"

// Adds -1, in a form that makes every output fit `normalize_lifted` if it is added to input 0.
INLINE Limbs lifted(Limbs x) { return x + Limbs{-1, 1 << 29, -32, 0}; }

// In place, in the step of this number. It calls `meanwhile` once it has used each word.
template <int LogRadix, typename Meanwhile>
INLINE void transform(u64 (&word)[32], u32 number, Meanwhile meanwhile) {
    // Each row is finished on its own. From 16 points up, row g is output g of an NTT-4 in each column.
    Limbs rows[4][8];
    unroll<8>([&](auto j) {
        unroll<4>([&](auto g) {
            const int index = LogRadix >= 4 ? j + 8 * g : g + 4 * j;
            rows[g][j] = index < 32 >> LogRadix ? lifted(split(word[index])) : split(word[index]);
        });
        if constexpr (LogRadix >= 4) ntt4(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
    });
    meanwhile();

    const auto put = [&](int index, Limbs value) {
        STAGE_NUMBERED_LIMBS("ntt", number, index, value);
        word[index] = normalize_lifted(value);
        STAGE_NUMBERED("normalize", number, index, word[index]);
    };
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
            unroll<8>([&](auto i) { put(g + 4 * i, LogRadix == 0 ? x[i] : i < 4 ? x[i] + x[i ^ 4] : x[i ^ 4] - x[i]); });
        }
    });
}
