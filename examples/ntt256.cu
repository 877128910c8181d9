// 256-point NTTs in CUDA C, on the primitives. docs/cuda-kernel.md takes this file through the tools.
//
// Sixteen threads do one transform, as a 16 x 16 matrix. With j = 16 j1 + j2 and k = k1 + 16 k2,
//
//   w^(jk) = (w^16)^(j1 k1) * w^(j2 k1) * (w^16)^(j2 k2),   where w^16 = 4096.
//
// So thread j2 does the NTT-16 of column j2, the threads transpose the matrix through shared memory, and thread k1
// multiplies row k1 by w^(j2 k1) and does its NTT-16.

#include "marks.cuh"
#include "ntt/ntt8.cuh"

#ifndef THREADS
#define THREADS 64  // in a block; a multiple of 32
#endif
#ifndef PAD
#define PAD 0  // unused words after each row in shared memory
#endif

// Winterfell's root of unity of order 256.
constexpr u64 ROOT = 0x3D212E8CBC8A1ED3;

// NTT-16 with the root 4096 = 64^2, as 4 x 4. Calls `emit(k, X[k])` for each output, with X[k] canonical.
template <typename Emit>
INLINE void ntt16(Limbs (&x)[16], Emit emit) {
    unroll<4>([&](auto j) { ntt4(x[j], x[j + 4], x[j + 8], x[j + 12]); });
    unroll<4>([&](auto row) {
        constexpr int k = row;
        unroll<4>([&](auto j) { x[4 * k + j] = shift_root32<2 * j * k>(x[4 * k + j]); });
        ntt4(x[4 * k], x[4 * k + 1], x[4 * k + 2], x[4 * k + 3]);
        unroll<4>([&](auto j) { emit(k + 4 * j, normalize(x[4 * k + j])); });
    });
}

// ROOT^exponent, for an exponent below 16.
INLINE u64 root_power(u32 exponent) {
    u64 power = 1;
    unroll<4>([&](auto bit) { power = mul_loose(mul_loose(power, power), exponent & (8 >> bit) ? ROOT : 1); });
    return power;
}

// Each block does THREADS / 16 consecutive transforms.
__global__ void __launch_bounds__(THREADS) ntt256(const u64* input, u64* output) {
    __shared__ u64 tiles[THREADS / 16][16][16 + PAD];
    auto& tile = tiles[threadIdx.x / 16];
    const u32 member = threadIdx.x % 16;
    const u32 first = (blockIdx.x * THREADS + threadIdx.x) / 16 * 256 + member;

    Limbs x[16];
    unroll<16>([&](auto j1) { x[j1] = split(input[first + 16 * j1]); });
    ntt16(x, [&](int k1, u64 value) {
        STAGE_WORD("columns", "canonical", k1, value);
        tile[k1][member] = value;
    });
    __syncwarp();

    const u64 step = root_power(member);
    u64 factor = 1;
    unroll<16>([&](auto j2) {
        x[j2] = mul(tile[member][j2], factor);
        factor = mul_loose(factor, step);
    });
    ntt16(x, [&](int k2, u64 value) { output[first + 16 * k2] = value; });
}
