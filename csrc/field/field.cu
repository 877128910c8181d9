// The kernels of `gptx bench field`: each thread runs a chain of one field operation, in the form that the macro FORM
// names. src/lab/bench/chains/mod.rs defines the result of each chain.
//
// Thread (i, j) of an N x N grid starts from x of pair i and y of pair j. Each step depends on the previous one, and
// both of its operands change, so the compiler can neither skip a step nor hoist part of one out of the loop.

#include "field.cuh"

using F = FORM;
using Value = F::Value;
using Integer = F::Integer;

struct Pair {
    Integer x, y;
};

// Replaces (x, y) by (y, step(x, y)), `steps` times, and returns the last y. The loop is unrolled `Unroll` times.
// Additions leave carries in the limbs, so a chain that adds sets `Tidies` to propagate them after each iteration.
template <int Unroll, bool Tidies, typename Step>
INLINE Value chain(Value x, Value y, u32 steps, Step step) {
    const auto run_steps = [&](auto length) {
        unroll<length>([&](auto) {
            const Value next = step(x, y);
            x = y, y = next;
        });
        if constexpr (Tidies) x = F::tidied(x), y = F::tidied(y);
    };
#pragma unroll 1
    for (; steps >= Unroll; steps -= Unroll) run_steps(Index<Unroll>{});
#pragma unroll 1
    for (; Unroll > 1 && steps > 0; steps--) run_steps(Index<1>{});
    return y;
}

// Loads this thread's operands, converts x into the form, calls run(x, y), and stores the canonical result.
template <typename Run>
INLINE void in_grid(const Pair* pairs, Integer* results, u32 dimension, Run run) {
    const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= dimension * dimension) return;
    results[thread] = F::leave(run(F::enter(pairs[thread / dimension].x), pairs[thread % dimension].y));
}

#define KERNEL(name)                                  \
    extern "C" __global__ void __launch_bounds__(128) \
    name(const Pair* pairs, Integer* results, u32 dimension, u32 steps)
#define CHAIN(name, Unroll, Tidies, next)                                                               \
    KERNEL(name) {                                                                                      \
        in_grid(pairs, results, dimension, [&](Value x, Integer y) {                                    \
            return chain<Unroll, Tidies>(x, F::enter(y), steps, [](Value x, Value y) { return next; }); \
        });                                                                                             \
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

// build/nvcc.rs compiles this file once for each of these modules.
// module: field-limb -arch=sm_80 -DFORM=Limb
// module: field-plain -arch=sm_80 -DFORM=Plain
// module: field-montgomery -arch=sm_80 -DFORM=Montgomery
// module: field-bn254 -arch=sm_80 -DFORM=Bn254
