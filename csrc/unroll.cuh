// Loops that are unrolled by templates.
#pragma once

#include "primitives.cuh"

// A loop index that is known at compile time. Unlike a loop counter, it can be a template argument.
template <int I>
struct Index {
    __host__ __device__ constexpr operator int() const { return I; }
};

// Calls f(Index<0>{}), ..., f(Index<N - 1>{}), in that order.
template <int N, typename F>
INLINE void unroll(F f) {
    if constexpr (N > 0) {
        unroll<N - 1>(f);
        f(Index<N - 1>{});
    }
}
