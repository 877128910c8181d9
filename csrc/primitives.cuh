// CUDA C wrappers for the PTX primitives in ptx/. docs/primitives.md gives each primitive's contract.
//
// Each wrapper is one `call` instruction. nvcc passes it through, and the gptx linker replaces it by the primitive's
// body. The asm statements are volatile so that the PTX keeps the order of the source, and so that nvcc does not hoist
// them out of loops.
#pragma once
#include "prototypes.cuh"
using u32 = unsigned;
using u64 = unsigned long long;
using s64 = long long;

#define INLINE __device__ __forceinline__

// The limb form, which represents x0 + 2^24 x1 + 2^48 x2 + 2^72 x3 modulo p.
struct alignas(16) Limbs {
    int x0, x1, x2, x3;
};

// The Gaussian form, which represents re + 2^48 im modulo p.
struct Gauss {
    s64 re, im;
};

// A twiddle factor w, held as w = a0 + 2^48 b0 and 2^24 w = a1 + 2^48 b1.
struct alignas(16) Twiddle {
    int a0, b0, a1, b1;
};

#define LIMBS_OUT(v) "=r"(v.x0), "=r"(v.x1), "=r"(v.x2), "=r"(v.x3)
#define LIMBS_IN(v) "r"(v.x0), "r"(v.x1), "r"(v.x2), "r"(v.x3)
#define GAUSS_OUT(v) "=l"(v.re), "=l"(v.im)
#define GAUSS_IN(v) "l"(v.re), "l"(v.im)

// The body of a wrapper: declares the result `r`, runs the asm statement, and returns `r`.
#define PRIMITIVE(Result, ...) \
    Result r;                  \
    asm volatile(__VA_ARGS__); \
    return r

INLINE Limbs operator+(Limbs x, Limbs y) {
    PRIMITIVE(Limbs, INVOKE(add, "%0, %1, %2, %3", "%4, %5, %6, %7, %8, %9, %10, %11")
              : LIMBS_OUT(r) : LIMBS_IN(x), LIMBS_IN(y));
}

INLINE Limbs operator-(Limbs x, Limbs y) {
    PRIMITIVE(Limbs, INVOKE(sub, "%0, %1, %2, %3", "%4, %5, %6, %7, %8, %9, %10, %11")
              : LIMBS_OUT(r) : LIMBS_IN(x), LIMBS_IN(y));
}

template <int K>
INLINE Limbs shift_root8(Limbs x) {
    PRIMITIVE(Limbs, INVOKE(shift_root8, "%0, %1, %2, %3", "%4, %5, %6, %7, %8") : LIMBS_OUT(r) : LIMBS_IN(x), "n"(K));
}

template <int K>
INLINE Limbs shift_root32(Limbs x) {
    PRIMITIVE(Limbs, INVOKE(shift_root32, "%0, %1, %2, %3", "%4, %5, %6, %7, %8") : LIMBS_OUT(r) : LIMBS_IN(x), "n"(K));
}

INLINE Limbs split(u64 x) {
    PRIMITIVE(Limbs, INVOKE(split, "%0, %1, %2, %3", "%4") : LIMBS_OUT(r) : "l"(x));
}

INLINE Limbs mul(u64 x, u64 y) {
    PRIMITIVE(Limbs, INVOKE(mul, "%0, %1, %2, %3", "%4, %5") : LIMBS_OUT(r) : "l"(x), "l"(y));
}

INLINE u64 mul_loose(u64 x, u64 y) {
    PRIMITIVE(u64, INVOKE(mul_loose, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y));
}

INLINE u64 normalize(Limbs x) {
    PRIMITIVE(u64, INVOKE(normalize, "%0", "%1, %2, %3, %4") : "=l"(r) : LIMBS_IN(x));
}

INLINE u64 normalize_lifted(Limbs x) {
    PRIMITIVE(u64, INVOKE(normalize_lifted, "%0", "%1, %2, %3, %4") : "=l"(r) : LIMBS_IN(x));
}

INLINE Gauss twiddle(Limbs x, Twiddle w, Gauss sum = {0, 0}) {
    PRIMITIVE(Gauss, INVOKE(twiddle, "%0, %1", "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11")
              : GAUSS_OUT(r) : LIMBS_IN(x), "r"(w.a0), "r"(w.b0), "r"(w.a1), "r"(w.b1), GAUSS_IN(sum));
}

template <int K>
INLINE Gauss gauss_add(Gauss x, Gauss y) {
    PRIMITIVE(Gauss, INVOKE(gauss_add, "%0, %1", "%2, %3, %4, %5, %6")
              : GAUSS_OUT(r) : GAUSS_IN(x), GAUSS_IN(y), "n"(K));
}

INLINE Gauss operator+(Gauss x, Gauss y) { return gauss_add<0>(x, y); }
INLINE Gauss operator-(Gauss x, Gauss y) { return gauss_add<2>(x, y); }

template <int K>
INLINE Limbs cut(Gauss x) {
    PRIMITIVE(Limbs, INVOKE(cut, "%0, %1, %2, %3", "%4, %5, %6") : LIMBS_OUT(r) : GAUSS_IN(x), "n"(K));
}

INLINE u64 mont_square(u64 x) { PRIMITIVE(u64, INVOKE(mont_square, "%0", "%1") : "=l"(r) : "l"(x)); }
INLINE u64 mont_mul(u64 x, u64 y) { PRIMITIVE(u64, INVOKE(mont_mul, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y)); }
INLINE u64 add_words(u64 x, u64 y) { PRIMITIVE(u64, INVOKE(add_words, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y)); }

// Four asm operands, v.x[n] to v.x[n + 3], each with the constraint c.
#define FOUR(c, v, n) c(v.x[n]), c(v.x[n + 1]), c(v.x[n + 2]), c(v.x[n + 3])

// An unreduced sum of products. ptx/words/mul_add.ptx describes its eight words.
struct Sum {
    u32 x[8];
};

INLINE Sum mul_add(Sum s, u64 x, u64 y) {
    PRIMITIVE(Sum, INVOKE(mul_add, "%0, %1, %2, %3, %4, %5, %6, %7", "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17")
              : FOUR("=r", r, 0), FOUR("=r", r, 4) : FOUR("r", s, 0), FOUR("r", s, 4), "l"(x), "l"(y));
}

INLINE u64 reduce_sum(Sum s, u64 c) {
    PRIMITIVE(u64, INVOKE(reduce_sum, "%0", "%1, %2, %3, %4, %5, %6, %7, %8, %9")
              : "=l"(r) : FOUR("r", s, 0), FOUR("r", s, 4), "l"(c));
}

INLINE void thirds(u64 x, int& r0, int& r1, int& r2) {
    asm volatile(INVOKE(thirds, "%0, %1, %2", "%3") : "=r"(r0), "=r"(r1), "=r"(r2) : "l"(x));
}

INLINE u64 join(int y0, int y1, int y2, u64 c) {
    PRIMITIVE(u64, INVOKE(join, "%0", "%1, %2, %3, %4") : "=l"(r) : "r"(y0), "r"(y1), "r"(y2), "l"(c));
}

// One part (r0, r1 or r2 of `thirds`) of each of the twelve elements of a Rescue state.
struct Column {
    int x[12];
};

INLINE Column circulant(Column v) {
    PRIMITIVE(Column, INVOKE(circulant, "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11",
                             "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23")
              : FOUR("=r", r, 0), FOUR("=r", r, 4), FOUR("=r", r, 8)
              : FOUR("r", v, 0), FOUR("r", v, 4), FOUR("r", v, 8));
}

// The long form, which represents the signed 96-bit integer low + 2^32 high.
struct Long {
    u32 low;
    s64 high;
};

#define LONG(c, v) c "r"(v.low), c "l"(v.high)

INLINE Long operator+(Long x, Long y) {
    PRIMITIVE(Long, INVOKE(long_add, "%0, %1", "%2, %3, %4, %5") : LONG("=", r) : LONG("", x), LONG("", y));
}

INLINE Long operator-(Long x, Long y) {
    PRIMITIVE(Long, INVOKE(long_sub, "%0, %1", "%2, %3, %4, %5") : LONG("=", r) : LONG("", x), LONG("", y));
}

template <int K>
INLINE Long long_shl(Long x) {
    PRIMITIVE(Long, INVOKE(long_shl, "%0, %1", "%2, %3, %4") : LONG("=", r) : LONG("", x), "n"(K));
}

template <int K>
INLINE Long long_shr(Long x) {
    PRIMITIVE(Long, INVOKE(long_shr, "%0, %1", "%2, %3, %4") : LONG("=", r) : LONG("", x), "n"(K));
}

INLINE u64 long_reduce(Long x) { PRIMITIVE(u64, INVOKE(long_reduce, "%0", "%1, %2") : "=l"(r) : LONG("", x)); }

INLINE Long long_product(u64 x, u64 y, u64 c0, u64 c1) {
    PRIMITIVE(Long, INVOKE(long_product, "%0, %1", "%2, %3, %4, %5") : LONG("=", r) : "l"(x), "l"(y), "l"(c0), "l"(c1));
}

INLINE void blake3_mix(u32& a, u32& b, u32& c, u32& d, u32 x, u32 y, u32 one) {
    asm volatile(INVOKE(blake3_mix, "%0, %1, %2, %3", "%4, %5, %6, %7, %8, %9, %10")
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(a), "r"(b), "r"(c), "r"(d), "r"(x), "r"(y), "r"(one));
}

INLINE u64 reduce_word(u64 x) { PRIMITIVE(u64, INVOKE(reduce_word, "%0", "%1") : "=l"(r) : "l"(x)); }

INLINE u64 add_canonical(u64 x, u64 y) {
    PRIMITIVE(u64, INVOKE(add_canonical, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y));
}

INLINE u64 sub_canonical(u64 x, u64 y) {
    PRIMITIVE(u64, INVOKE(sub_canonical, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y));
}

INLINE u64 sub_loose(u64 x, u64 y) { PRIMITIVE(u64, INVOKE(sub_loose, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y)); }

INLINE Limbs carry(Limbs x) {
    PRIMITIVE(Limbs, INVOKE(carry, "%0, %1, %2, %3", "%4, %5, %6, %7") : LIMBS_OUT(r) : LIMBS_IN(x));
}

// A 256-bit integer, least significant word first.
struct alignas(16) Wide {
    u64 x[4];
};

#define BN254(name)                                                                          \
    INLINE Wide name(Wide x, Wide y) {                                                       \
        PRIMITIVE(Wide, INVOKE(name, "%0, %1, %2, %3", "%4, %5, %6, %7, %8, %9, %10, %11") \
                  : FOUR("=l", r, 0) : FOUR("l", x, 0), FOUR("l", y, 0));                    \
    }
BN254(bn254_add)
BN254(bn254_sub)
BN254(bn254_mul)

INLINE Wide bn254_inv(Wide x) {
    PRIMITIVE(Wide, INVOKE(bn254_inv, "%0, %1, %2, %3", "%4, %5, %6, %7") : FOUR("=l", r, 0) : FOUR("l", x, 0));
}
