// The parts of the Rescue permutations, for the hash that HASH names.
//
// Every element is canonical and in no special form. Montgomery's products need no conversion here: 2^64 is a cube root
// of unity, x^7 takes six products, and x^(1/7) in effect a multiple of six.
#pragma once

#include "../marks.cuh"
#include "../unroll.cuh"

enum class Hash { Rp64, Rp64Legacy, Rpo, Rpx };
constexpr Hash hash = Hash::HASH;

constexpr int WIDTH = 12;
constexpr int RATE = 8;
constexpr int DIGEST = 4;
// Where the rate, which starts with the digest, and the capacity lie, and the lane of the length.
constexpr int RATE_START = hash == Hash::Rp64Legacy ? 0 : 4;
constexpr int CAPACITY_START = hash == Hash::Rp64Legacy ? 8 : 0;
constexpr int TAG_LANE = hash == Hash::Rp64Legacy ? 11 : 0;
// Miden's hashes overwrite the rate, and put the matrix before the S-box.
constexpr bool MIDEN = hash == Hash::Rpo || hash == Hash::Rpx;

// src/rescue/plan.rs fills this.
struct alignas(16) Table {
    // A row for each step.
    u64 constants[14][WIDTH];
    // The matrix, times 2^64.
    u64 matrix[WIDTH][WIDTH];
    int circulant[WIDTH];
};

// A step is a linear layer with its constants, and an S-box. RPX's third steps have no matrix, and its last no S-box.
enum class Sbox { Forward, Inverse, Cubic, None };

INLINE Sbox sbox_of(u32 step) {
    if constexpr (hash == Hash::Rpx) return step == 9 ? Sbox::None : Sbox(step % 3);
    return Sbox(step % 2);
}

// The round that a step ends, from 1, or else 0.
INLINE u32 round_ended_by(u32 step) {
    if constexpr (hash == Hash::Rpx) return step == 9 ? 7 : step % 3 == 0 ? 0 : step / 3 * 2 + step % 3;
    return step % 2 == 0 ? 0 : step / 2 + 1;
}

// N elements that go through the same products side by side.
template <int N>
struct Group {
    u64 x[N];

    INLINE Group operator*(const Group& other) const {
        Group result;
        unroll<N>([&](auto i) { result.x[i] = mont_mul(x[i], other.x[i]); });
        return result;
    }

    // To the power 2^Times. A long run is a loop, for the sake of the instruction cache.
    template <int Times = 1>
    INLINE Group squared() const {
        constexpr int IN_A_TURN = N == 1 ? 32 : 12 / N;
        Group result = *this;
        const auto once = [&](auto) { unroll<N>([&](auto i) { result.x[i] = mont_square(result.x[i]); }); };
#pragma unroll 1
        for (int turn = 0; turn < Times / IN_A_TURN; turn++) unroll<IN_A_TURN>(once);
        unroll<Times % IN_A_TURN>(once);
        return result;
    }

    INLINE Group seventh_power() const {
        const Group square = squared();
        return square.squared() * (square * *this);
    }

    // The exponent is 7 + 16 (2^32 + 3) R(10), where R(k) is k ones in octal: 63 squarings and 9 products.
    INLINE Group seventh_root() const {
        const Group square = squared(), r1 = square.squared(), seventh = square * *this * r1;
        // Each of these has the exponent 4 R(k).
        const Group r2 = r1.squared<3>() * r1, r4 = r2.squared<6>() * r2, r8 = r4.squared<12>() * r4;
        const Group r10 = r8.squared<6>() * r2;
        return ((r10.squared<31>() * r10).squared() * r10).template squared<2>() * seventh;
    }
};

// An element of the cubic extension by z^3 = z + 1.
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
        for (int turn = 0; turn < 2; turn++) power = power * power, result = result * power;
        return result;
    }
};
