// The constants and S-boxes of the Rescue permutations. The macro HASH selects the hash.
//
// State elements are canonical, and are not in Montgomery form although the S-boxes use Montgomery products. Computing
// x^e with those products gives x^e / (2^64)^(e - 1). 2^64 is a cube root of unity, and for both x^7 and x^(1/7) the
// exponent e - 1 is a multiple of 3, so the extra factor is 1.
#pragma once

#include "../marks.cuh"
#include "../unroll.cuh"

enum class Hash { Rp64, Rp64Legacy, Rpo, Rpx };
constexpr Hash hash = Hash::HASH;

constexpr int WIDTH = 12;
constexpr int RATE = 8;
// The state indices of the rate (the digest is its first 4 elements), the capacity, and the tag that encodes the
// length.
constexpr int RATE_START = hash == Hash::Rp64Legacy ? 0 : 4;
constexpr int CAPACITY_START = hash == Hash::Rp64Legacy ? 8 : 0;
constexpr int TAG_LANE = hash == Hash::Rp64Legacy ? 11 : 0;
// Miden's hashes, RPO and RPX, absorb by overwriting the rate, and apply the MDS matrix before the S-box.
constexpr bool MIDEN = hash == Hash::Rpo || hash == Hash::Rpx;

// The constants of one hash. `table` in src/ops/hash/rescue/ fills this.
struct alignas(16) Table {
    // The round constants of each step.
    u64 constants[14][WIDTH];
    // The MDS matrix, in Montgomery form (multiplied by 2^64).
    u64 matrix[WIDTH][WIDTH];
    // The first row of the circulant MDS matrix.
    int circulant[WIDTH];
};

// A permutation is a series of steps. A step is the MDS matrix, the round constants and one of these S-boxes: x^7,
// x^(1/7), or x^7 in the cubic extension field. In RPX, each `Cubic` step has no matrix, and the last step has no
// S-box.
enum class Sbox { Forward, Inverse, Cubic, None };

INLINE Sbox sbox_of(u32 step) {
    if constexpr (hash == Hash::Rpx) return step == 9 ? Sbox::None : Sbox(step % 3);
    return Sbox(step % 2);
}

// The number of the round that `step` completes, counted from 1, or 0 if the step is not the last of its round.
INLINE u32 round_ended_by(u32 step) {
    if constexpr (hash == Hash::Rpx) return step == 9 ? 7 : step % 3 == 0 ? 0 : step / 3 * 2 + step % 3;
    return step % 2 == 0 ? 0 : step / 2 + 1;
}

// N elements that go through the same multiplications together, which gives the scheduler independent instructions.
template <int N>
struct Group {
    u64 x[N];

    INLINE Group operator*(const Group& other) const {
        Group result;
        unroll<N>([&](auto i) { result.x[i] = mont_mul(x[i], other.x[i]); });
        return result;
    }

    // Each element to the power 2^Times. Long runs of squarings are a loop, so that the code fits the instruction
    // cache.
    template <int Times = 1>
    INLINE Group squared() const {
        constexpr int UNROLL = N == 1 ? 32 : 12 / N;
        Group result = *this;
        const auto once = [&](auto) { unroll<N>([&](auto i) { result.x[i] = mont_square(result.x[i]); }); };
#pragma unroll 1
        for (int iteration = 0; iteration < Times / UNROLL; iteration++) unroll<UNROLL>(once);
        unroll<Times % UNROLL>(once);
        return result;
    }

    INLINE Group seventh_power() const {
        const Group square = squared();
        return square.squared() * (square * *this);
    }

    // x^(1/7). The exponent is 7 + 16 (2^32 + 3) R(10), where R(k) is the number written as k ones in octal. This
    // addition chain has 63 squarings and 9 multiplications.
    INLINE Group seventh_root() const {
        const Group square = squared(), r1 = square.squared(), seventh = square * *this * r1;
        // r1, r2, r4, r8 and r10 are x^(4 R(k)) for k = 1, 2, 4, 8 and 10.
        const Group r2 = r1.squared<3>() * r1, r4 = r2.squared<6>() * r2, r8 = r4.squared<12>() * r4;
        const Group r10 = r8.squared<6>() * r2;
        return ((r10.squared<31>() * r10).squared() * r10).template squared<2>() * seventh;
    }
};

// An element x[0] + x[1] z + x[2] z^2 of the cubic extension field, in which z^3 = z + 1.
struct Cubic {
    u64 x[3];

    INLINE Cubic operator*(const Cubic& other) const {
        const auto [b0, b1, b2] = other.x;
        const u64 b02 = add_words(b0, b2), b12 = add_words(b1, b2);
        const auto dot = [&](u64 a, u64 b, u64 c) {
            return reduce_sum(mul_add(mul_add(mul_add({}, x[0], a), x[1], b), x[2], c), 0);
        };
        return {dot(b0, b2, b1), dot(b1, b02, b12), dot(b2, b1, b02)};
    }

    INLINE Cubic seventh_power() const {
        Cubic power = *this, result = *this;
#pragma unroll 1
        for (int iteration = 0; iteration < 2; iteration++) power = power * power, result = result * power;
        return result;
    }
};
