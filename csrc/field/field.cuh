// The arithmetic of two fields. A form has a `Value`, which `enter` makes of any integer and `leave` makes canonical.
#pragma once

#include "../unroll.cuh"

// To the power 2^Times.
template <typename F, int Times>
INLINE typename F::Value squared(typename F::Value x) {
#pragma unroll 3
    for (int turn = 0; turn < Times; turn++) x = F::square(x);
    return x;
}

INLINE u64 shifted_up(u64 word) { PRIMITIVE(u64, "shl.b64 %0, %1, 2;  // @wraps" : "=l"(r) : "l"(word)); }

// Two bits of the exponent at a time, from the top. Its words move up, since registers cannot be indexed.
template <typename F>
INLINE typename F::Value power(typename F::Value x, typename F::Integer exponent) {
    constexpr int TOP = sizeof exponent / 8 - 1;
    const auto square = F::square(x), cube = F::times(square, x);
    auto result = F::one();
#pragma unroll 1
    for (int left = 4 * sizeof exponent; left > 0; left--) {
        const u32 digit = exponent.x[TOP] >> 62;
        unroll<TOP>([&](auto i) { exponent.x[TOP - i] = shifted_up(exponent.x[TOP - i]) | exponent.x[TOP - i - 1] >> 62; });
        exponent.x[0] = shifted_up(exponent.x[0]);
        result = F::times(F::square(F::square(result)), digit < 2 ? digit == 0 ? F::one() : x : digit == 2 ? square : cube);
    }
    return result;
}

template <typename F>
struct Goldilocks {
    struct Integer {
        u64 x[1];
    };

    // The steps of a chain that go into one turn of its loop, and what it does to a value between turns of sums.
    static constexpr int SUMS = 8, PRODUCTS = 8;
    template <typename Value>
    INLINE static Value tidied(Value x) { return x; }

    // x^(p - 2), which is 0 for 0. With xK for x^(2^K - 1), it is x31^(2^33) x32: 63 squarings and 9 products.
    template <typename Value>
    INLINE static Value inverse(Value x) {
        const Value x2 = F::times(F::square(x), x), x3 = F::times(F::square(x2), x), x6 = F::times(squared<F, 3>(x3), x3);
        const Value x12 = F::times(squared<F, 6>(x6), x6), x24 = F::times(squared<F, 12>(x12), x12);
        const Value twice = F::square(F::times(F::square(F::times(squared<F, 6>(x24), x6)), x));
        return F::times(squared<F, 32>(twice), F::times(twice, x));
    }
};

// Any u64, which stands for its residue.
struct Plain : Goldilocks<Plain> {
    using Value = u64;
    INLINE static u64 enter(Integer x) { return x.x[0]; }
    INLINE static Integer leave(u64 x) { return {add_words(x, 0)}; }
    INLINE static u64 one() { return 1; }
    INLINE static u64 plus(u64 x, u64 y) { return add_words(x, y); }
    INLINE static u64 minus(u64 x, u64 y) { return sub_loose(x, y); }
    INLINE static u64 times(u64 x, u64 y) { return mul_loose(x, y); }
    INLINE static u64 square(u64 x) { return mul_loose(x, x); }
};

// Times 2^64, and canonical.
struct Montgomery : Goldilocks<Montgomery> {
    using Value = u64;
    // 2^128 = -2^32.
    INLINE static u64 enter(Integer x) { return mont_mul(x.x[0], 0xFFFFFFFE00000001); }
    INLINE static Integer leave(u64 x) { return {mont_mul(x, 1)}; }
    INLINE static u64 one() { return 0xFFFFFFFF; }
    INLINE static u64 plus(u64 x, u64 y) { return add_canonical(x, y); }
    INLINE static u64 minus(u64 x, u64 y) { return sub_canonical(x, y); }
    INLINE static u64 times(u64 x, u64 y) { return mont_mul(x, y); }
    INLINE static u64 square(u64 x) { return mont_square(x); }
};

// Four limbs. Eight sums in a row make them 55 times as large, and then their carries are moved.
struct Limb : Goldilocks<Limb> {
    using Value = Limbs;
    INLINE static Limbs tidied(Limbs x) { return carry(x); }
    INLINE static Limbs enter(Integer x) { return split(x.x[0]); }
    INLINE static Integer leave(Limbs x) { return {normalize(x)}; }
    INLINE static Limbs one() { return {1, 0, 0, 0}; }
    INLINE static Limbs plus(Limbs x, Limbs y) { return x + y; }
    INLINE static Limbs minus(Limbs x, Limbs y) { return x - y; }
    // Two normalizations and 4 wide products are cheaper than the 16 of the limbs themselves.
    INLINE static Limbs times(Limbs x, Limbs y) { return mul(normalize(x), normalize(y)); }
    INLINE static Limbs square(Limbs x) {
        const u64 word = normalize(x);
        return mul(word, word);
    }
};

// The scalar field of BN254: times 2^256, and canonical.
struct Bn254 {
    using Value = Wide;
    using Integer = Wide;
    static constexpr int SUMS = 4, PRODUCTS = 2;
    INLINE static Wide tidied(Wide x) { return x; }
    // The constant is 2^512.
    INLINE static Wide enter(Wide x) {
        return bn254_mul({0x1BB8E645AE216DA7, 0x53FE3AB1E35C59E3, 0x8C49833D53BB8085, 0x0216D0B17F4E44A5}, x);
    }
    INLINE static Wide leave(Wide x) { return bn254_mul(x, {1}); }
    INLINE static Wide one() { return {0xAC96341C4FFFFFFB, 0x36FC76959F60CD29, 0x666EA36F7879462E, 0x0E0A77C19A07DF2F}; }
    INLINE static Wide plus(Wide x, Wide y) { return bn254_add(x, y); }
    INLINE static Wide minus(Wide x, Wide y) { return bn254_sub(x, y); }
    INLINE static Wide times(Wide x, Wide y) { return bn254_mul(x, y); }
    INLINE static Wide square(Wide x) { return bn254_mul(x, x); }
    INLINE static Wide inverse(Wide x) { return bn254_inv(x); }
};
