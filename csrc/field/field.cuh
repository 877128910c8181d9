// Field arithmetic for CUDA C: Goldilocks in three forms (`Plain`, `Montgomery`, `Limb`), and BN254's scalar field.
//
// Each form is a struct with the same static functions. `enter` converts any `Integer` into the form's `Value`, and
// `leave` converts a `Value` back into the canonical `Integer`.
#pragma once

#include "../unroll.cuh"

// x^(2^Times), by repeated squaring.
template <typename F, int Times>
INLINE typename F::Value squared(typename F::Value x) {
#pragma unroll 3
    for (int done = 0; done < Times; done++) x = F::square(x);
    return x;
}

// word << 2, with a mark that tells `gptx bounds` that the top bits are dropped on purpose.
INLINE u64 shifted_up(u64 word) { PRIMITIVE(u64, "shl.b64 %0, %1, 2;  // @wraps" : "=l"(r) : "l"(word)); }

// x^exponent, two bits of the exponent at a time, from the top. Registers cannot be indexed, so each iteration reads
// the top word and shifts the whole exponent left.
template <typename F>
INLINE typename F::Value power(typename F::Value x, typename F::Integer exponent) {
    constexpr int TOP = sizeof exponent / 8 - 1;
    const auto square = F::square(x), cube = F::times(square, x);
    auto result = F::one();
#pragma unroll 1
    for (int left = 4 * sizeof exponent; left > 0; left--) {
        const u32 digit = exponent.x[TOP] >> 62;
        unroll<TOP>([&](auto i) {
            exponent.x[TOP - i] = shifted_up(exponent.x[TOP - i]) | exponent.x[TOP - i - 1] >> 62;
        });
        exponent.x[0] = shifted_up(exponent.x[0]);
        result = F::times(F::square(F::square(result)),
                          digit < 2 ? digit == 0 ? F::one() : x : digit == 2 ? square : cube);
    }
    return result;
}

// What the three Goldilocks forms have in common. F is the form that derives from this struct.
template <typename F>
struct Goldilocks {
    struct Integer {
        u64 x[1];
    };

    // How many additions, or multiplications, one iteration of a benchmark chain's loop does.
    static constexpr int SUMS = 8, PRODUCTS = 8;

    // Propagates the carries that SUMS additions have left in x. Only the limb form has any.
    template <typename Value>
    INLINE static Value tidied(Value x) { return x; }

    // x^(p - 2), which is 1 / x, or 0 if x = 0. Writing xK for x^(2^K - 1), the result is x31^(2^33) * x32. This
    // addition chain has 63 squarings and 9 multiplications.
    template <typename Value>
    INLINE static Value inverse(Value x) {
        const Value x2 = F::times(F::square(x), x), x3 = F::times(F::square(x2), x);
        const Value x6 = F::times(squared<F, 3>(x3), x3);
        const Value x12 = F::times(squared<F, 6>(x6), x6), x24 = F::times(squared<F, 12>(x12), x12);
        const Value twice = F::square(F::times(F::square(F::times(squared<F, 6>(x24), x6)), x));
        return F::times(squared<F, 32>(twice), F::times(twice, x));
    }
};

// An element is any u64, which represents its residue modulo p.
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

// Montgomery form: x is held as the canonical value of x * 2^64.
struct Montgomery : Goldilocks<Montgomery> {
    using Value = u64;
    // The constant is 2^128 = -2^32 modulo p.
    INLINE static u64 enter(Integer x) { return mont_mul(x.x[0], 0xFFFFFFFE00000001); }
    INLINE static Integer leave(u64 x) { return {mont_mul(x, 1)}; }
    INLINE static u64 one() { return 0xFFFFFFFF; }
    INLINE static u64 plus(u64 x, u64 y) { return add_canonical(x, y); }
    INLINE static u64 minus(u64 x, u64 y) { return sub_canonical(x, y); }
    INLINE static u64 times(u64 x, u64 y) { return mont_mul(x, y); }
    INLINE static u64 square(u64 x) { return mont_square(x); }
};

// The limb form. Eight steps of an addition chain can make the limbs 55 times as large, and `tidied` shrinks them
// again.
struct Limb : Goldilocks<Limb> {
    using Value = Limbs;
    INLINE static Limbs tidied(Limbs x) { return carry(x); }
    INLINE static Limbs enter(Integer x) { return split(x.x[0]); }
    INLINE static Integer leave(Limbs x) { return {normalize(x)}; }
    INLINE static Limbs one() { return {1, 0, 0, 0}; }
    INLINE static Limbs plus(Limbs x, Limbs y) { return x + y; }
    INLINE static Limbs minus(Limbs x, Limbs y) { return x - y; }
    // Normalizing both operands and doing 4 wide multiplications is cheaper than the 16 that limb by limb would need.
    INLINE static Limbs times(Limbs x, Limbs y) { return mul(normalize(x), normalize(y)); }
    INLINE static Limbs square(Limbs x) {
        const u64 word = normalize(x);
        return mul(word, word);
    }
};

// The scalar field of BN254, in Montgomery form: x is held as the canonical value of x * 2^256.
struct Bn254 {
    using Value = Wide;
    using Integer = Wide;
    static constexpr int SUMS = 4, PRODUCTS = 2;
    INLINE static Wide tidied(Wide x) { return x; }
    // The constant is 2^512 modulo the field's order.
    INLINE static Wide enter(Wide x) {
        return bn254_mul({0x1BB8E645AE216DA7, 0x53FE3AB1E35C59E3, 0x8C49833D53BB8085, 0x0216D0B17F4E44A5}, x);
    }
    INLINE static Wide leave(Wide x) { return bn254_mul(x, {1}); }
    INLINE static Wide one() {
        return {0xAC96341C4FFFFFFB, 0x36FC76959F60CD29, 0x666EA36F7879462E, 0x0E0A77C19A07DF2F};
    }
    INLINE static Wide plus(Wide x, Wide y) { return bn254_add(x, y); }
    INLINE static Wide minus(Wide x, Wide y) { return bn254_sub(x, y); }
    INLINE static Wide times(Wide x, Wide y) { return bn254_mul(x, y); }
    INLINE static Wide square(Wide x) { return bn254_mul(x, x); }
    INLINE static Wide inverse(Wide x) { return bn254_inv(x); }
};
