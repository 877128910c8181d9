// Chains of one operation, in the form that FORM names. src/fieldops/mod.rs says what each gives.
//
// Thread (i, j) of an N x N grid starts from the first operand of pair i and the second of pair j. Each step needs the one
// before, and both its operands change, so the compiler can neither skip one nor lift a part of it out of the loop.

#include "field.cuh"

using F = FORM;
using Value = F::Value;
using Integer = F::Integer;

struct Pair {
    Integer x, y;
};

// (x, y) becomes (y, step(x, y)), so many times. A sum leaves carries behind.
template <int Turn, bool Sums, typename Step>
INLINE Value chain(Value x, Value y, u32 steps, Step step) {
    const auto turn = [&](auto length) {
        unroll<length>([&](auto) {
            const Value next = step(x, y);
            x = y, y = next;
        });
        if constexpr (Sums) x = F::tidied(x), y = F::tidied(y);
    };
#pragma unroll 1
    for (; steps >= Turn; steps -= Turn) turn(Index<Turn>{});
#pragma unroll 1
    for (; Turn > 1 && steps > 0; steps--) turn(Index<1>{});
    return y;
}

template <typename Run>
INLINE void in_grid(const Pair* pairs, Integer* results, u32 dimension, Run run) {
    const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= dimension * dimension) return;
    results[thread] = F::leave(run(F::enter(pairs[thread / dimension].x), pairs[thread % dimension].y));
}

#define KERNEL(name) \
    extern "C" __global__ void __launch_bounds__(128) name(const Pair* pairs, Integer* results, u32 dimension, u32 steps)
#define CHAIN(name, Turn, Sums, next)                                                           \
    KERNEL(name) {                                                                              \
        in_grid(pairs, results, dimension, [&](Value x, Integer y) {                            \
            return chain<Turn, Sums>(x, F::enter(y), steps, [](Value x, Value y) { return next; }); \
        });                                                                                     \
    }

CHAIN(field_add, F::SUMS, true, F::plus(x, y))
CHAIN(field_sub, F::SUMS, true, F::minus(x, y))
CHAIN(field_mul, F::PRODUCTS, false, F::times(x, y))
CHAIN(field_div, 1, false, F::times(x, F::inverse(y)))
CHAIN(field_inv, 1, true, F::plus(x, F::inverse(y)))

KERNEL(field_exp) {
    in_grid(pairs, results, dimension, [&](Value x, Integer exponent) {
#pragma unroll 1
        for (; steps > 0; steps--) x = power<F>(x, exponent);
        return x;
    });
}
