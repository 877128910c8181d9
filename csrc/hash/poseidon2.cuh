// The Poseidon2 permutation with Plonky3's constants, in one thread's registers. The macro WIDTH is 8 or 12.
//
// Between two S-boxes an element is in the long form, so the linear layers are exact sums, with no reduction. The
// S-boxes use Montgomery products, whose factors cancel as in rescue.cuh. Each S-box's last product adds a constant,
// which the host has chosen so that the linear layer turns it into the next round's constant.
#pragma once

#include "../marks.cuh"
#include "../unroll.cuh"
#include <initializer_list>

// The full rounds before the partial rounds, and again after them.
constexpr int HALF_ROUNDS = 4;
constexpr int PARTIAL_ROUNDS = 22;

// The addend of an S-box's last product, as `long_product` takes it.
struct alignas(16) Addend {
    u64 low, high;
};

// src/ops/hash/poseidon2/table.rs computes this.
struct Table {
    // What is added to the state before the first full round of each half.
    u64 first[2][WIDTH];
    Addend full[2 * HALF_ROUNDS][WIDTH];
    Addend partial[PARTIAL_ROUNDS];
};

INLINE Long lengthened(u64 x) { return {u32(x), s64(x >> 32)}; }

// The same residue, below p. x may be negative, since the constant is 2^30 p - 1.
INLINE Long shortened(Long x) { return lengthened(long_reduce(x + Long{(1 << 30) - 1, 0xFFFFFFFFll << 30})); }

// 2^94, which is added to a lane that may be negative before it goes into an S-box. The constants make up for it.
constexpr s64 BIAS = 1ll << 62;

// x^7 plus a constant. `round` and `lane` only name the stage that holds x.
INLINE Long sbox(u64 x, Addend addend, u32 round, int lane) {
    STAGE_NUMBERED("sbox", round, lane, x);
    const u64 square = mont_square(x);
    return long_product(mont_square(square), mont_mul(square, x), addend.low, addend.high);
}

// The linear layer of the full rounds. Each block of four lanes gets the sum of all the blocks added, and is then
// multiplied by the circulant matrix whose first row is (2, 3, 1, 1).
INLINE void mix_external(Long (&x)[WIDTH]) {
    unroll<4>([&](auto k) {
        Long sum = x[k];
        unroll<WIDTH / 4 - 1>([&](auto block) { sum = sum + x[4 * block + 4 + k]; });
        unroll<WIDTH / 4>([&](auto block) { x[4 * block + k] = x[4 * block + k] + sum; });
    });
    unroll<WIDTH / 4>([&](auto block) {
        Long* const y = x + 4 * block;
        const Long front = y[0] + y[1], back = y[2] + y[3];
        const Long first = front + y[1] + back, second = back + y[3] + front;
        y[1] = first + y[2] + y[2], y[3] = second + y[0] + y[0];
        y[0] = first + front, y[2] = second + back;
    });
}

// x * Numerator / Denominator, where one of the two is 1.
template <int Numerator, int Denominator = 1>
INLINE Long times(Long x) {
    constexpr int FACTOR = Numerator * Denominator, BITS = FACTOR >= 16 ? 4 : FACTOR >= 8 ? 3 : FACTOR >= 4 ? 2 : 1;
    if constexpr (Denominator > 1) return long_shr<BITS>(x);
    else if constexpr (Numerator == 2) return x + x;
    else if constexpr (Numerator % 2 == 1) return times<Numerator - 1>(x) + x;
    else return long_shl<BITS>(x);
}

// A partial round replaces each lane x by d x + sum, where d is the lane's entry of a diagonal matrix. Two lanes a and
// b whose entries are d and -d need only one update between them. The sum needs only their mean m = (a + b) / 2, and
// the mean after a round is d^2 times the mean before the previous round, plus the sum.
template <int A, int B, int Numerator, int Denominator>
struct OppositeLanes {
    // `scaled` is d (a - b) / 2, which is d^2 times `earlier`, the previous mean.
    Long mean, scaled, earlier;

    INLINE explicit OppositeLanes(const Long (&x)[WIDTH])
        : mean(long_shr<1>(x[A] + x[B])), scaled(times<Numerator, Denominator>(mean - x[B])) {}

    INLINE void update(Long sum) {
        earlier = mean, mean = scaled + sum;
        scaled = times<Numerator * Numerator, Denominator * Denominator>(earlier);
    }

    INLINE void shorten() { mean = shortened(mean), scaled = shortened(scaled); }

    INLINE void restore(Long (&x)[WIDTH]) const {
        const Long gap = times<Numerator, Denominator>(earlier);
        x[A] = mean + gap, x[B] = mean - gap;
    }
};

// Does all the partial rounds. The diagonal starts -2, 1, 2, and ends with -4 at width 8 and 1/8 at width 12. `pairs`
// are the other lanes.
template <typename... Pairs>
INLINE void partial_rounds(Long (&x)[WIDTH], const Table& table, Pairs... pairs) {
    Long& last = x[WIDTH - 1];
#pragma unroll 1
    for (u32 done = 0; done < PARTIAL_ROUNDS; done += 2) {
        // The lanes grow by 3.6 bits in each round, and have 30 bits to spare when they have just been reduced.
        if (done % 8 == 6) {
            for (Long* lane : {x + 1, x + 2, &last}) *lane = shortened(*lane);
            (pairs.shorten(), ...);
        }
        // With two rounds in each iteration, every value ends in the register that it started in.
        unroll<2>([&](auto second) {
            const u32 round = done + second;
            const Long power = sbox(long_reduce(x[0]), table.partial[round], HALF_ROUNDS + 1 + round, 0);
            const Long means = (... + pairs.mean), others = x[1] + x[2] + last + means + means, sum = others + power;
            x[0] = others - power + Long{0, BIAS}, x[1] = x[1] + sum, x[2] = times<2>(x[2]) + sum;
            last = WIDTH == 8 ? sum - times<4>(last) : sum + times<1, 8>(last);
            (pairs.update(sum), ...);
        });
    }
    (pairs.restore(x), ...);
}

// Permutes a state of any u64s. The result is canonical.
INLINE void permute(u64 (&state)[WIDTH], const Table& table) {
    Long x[WIDTH];
    unroll<WIDTH>([&](auto i) { x[i] = lengthened(state[i]); });
    mix_external(x);
#pragma unroll 1
    for (u32 half = 0;; half++) {
        unroll<WIDTH>([&](auto i) {
            const u64 constant = table.first[half][i];
            x[i] = x[i] + Long{u32(constant), s64(constant >> 32) | (i == 0 ? 0 : BIAS)};
        });
#pragma unroll 1
        for (u32 round = HALF_ROUNDS * half; round < HALF_ROUNDS * (half + 1); round++) {
            const u32 number = 1 + round + PARTIAL_ROUNDS * half;
            unroll<WIDTH>([&](auto i) { x[i] = sbox(long_reduce(x[i]), table.full[round][i], number, i); });
            mix_external(x);
        }
        if (half == 1) break;
#if WIDTH == 8
        partial_rounds(x, table, OppositeLanes<3, 5, 1, 2>(x), OppositeLanes<4, 6, 3, 1>(x));
#else
        partial_rounds(x, table, OppositeLanes<3, 6, 1, 2>(x), OppositeLanes<4, 7, 3, 1>(x),
                       OppositeLanes<5, 8, 4, 1>(x), OppositeLanes<9, 10, 1, 4>(x));
#endif
    }
    unroll<WIDTH>([&](auto i) { state[i] = long_reduce(x[i]); });
}
