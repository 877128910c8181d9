// The quadratic extension of Goldilocks, F[u] / (u^2 - 7), and the points of a domain in bit-reversed order.
#pragma once

#include "../field/field.cuh"
#include "../marks.cuh"

// The element a + b u. It is loaded and stored as 16 bytes.
struct alignas(16) Quadratic {
    u64 a, b;
};

// An element that is ready to multiply by: a, b and 7 b, in Montgomery form. `factor` in src/ops/fri/mod.rs makes one.
struct Factor {
    u64 a, b, seven_b;
};

// 7 in Montgomery form.
constexpr u64 SEVEN = 7 * 0xFFFFFFFFull;

// x must be in Montgomery form.
INLINE Factor as_factor(Quadratic x) { return {x.a, x.b, mont_mul(x.b, SEVEN)}; }

// In these two, x and y may have any u64s, and the result is canonical.
INLINE Quadratic plus(Quadratic x, Quadratic y) { return {add_words(x.a, y.a), add_words(x.b, y.b)}; }

INLINE Quadratic times(Quadratic x, Factor factor) {
    return {add_canonical(mont_mul(x.a, factor.a), mont_mul(x.b, factor.seven_b)),
            add_canonical(mont_mul(x.a, factor.b), mont_mul(x.b, factor.a))};
}

// A sum of products of base field elements and extension elements, which is reduced only at the end. It takes 2^15 terms.
struct QuadraticSum {
    Sum a = {}, b = {};

    // `weight` is in Montgomery form.
    INLINE void add(u64 value, Quadratic weight) { a = mul_add(a, value, weight.a), b = mul_add(b, value, weight.b); }
    INLINE Quadratic reduced() const { return {reduce_sum(a, 0), reduce_sum(b, 0)}; }
};

#define STAGE_QUADRATIC(name, index, v) \
    STAGE_WORD(name, "canonical", 2 * (index), (v).a); \
    STAGE_WORD(name, "canonical", 2 * (index) + 1, (v).b)

// The point at `position` of a subgroup in bit-reversed order, in Montgomery form. `Points` in src/ops/fri/points.rs has the
// table, with 256 factors for each byte of the position.
INLINE u64 point_at(const u64* __restrict__ table, u32 position) {
    u64 point = table[position & 255];
    unroll<3>([&](auto i) { point = mont_mul(point, table[256 * (i + 1) + (position >> 8 * (i + 1) & 255)]); });
    return point;
}
