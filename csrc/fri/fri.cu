// The kernels that open a polynomial commitment with FRI. Each has a file of the same name in src/ops/fri/, which says what
// it computes and launches it. Matrices are column-major, and their rows are in bit-reversed order.

#include "quadratic.cuh"

#define KERNEL(name, threads) extern "C" __global__ void __launch_bounds__(threads) name

INLINE u32 thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// The rows for which one thread does one inversion.
constexpr int BATCH = 8;

// 1 / (z - x) for each point x of a coset. It is the conjugate of z - x over its norm, so only the norms are inverted, and
// they lie in the base field. `shift` is in Montgomery form.
KERNEL(distances, 128)(const Quadratic* __restrict__ points, const u64* __restrict__ table, Quadratic* inverses, u32 rows,
                       u32 threads, u64 shift) {
    const u32 first = thread_index();
    if (first >= threads) return;
    MARK_ITEM(blockIdx.y);
    const Quadratic point = points[blockIdx.y];
    const u64 a = Montgomery::enter({point.a}), minus_b = sub_canonical(0, Montgomery::enter({point.b}));
    const u64 seven_b_squared = mont_mul(mont_square(minus_b), SEVEN);
    u64 gaps[BATCH], norms[BATCH], products[BATCH];
    unroll<BATCH>([&](auto i) {
        gaps[i] = sub_canonical(a, mont_mul(point_at(table, min(first + i * threads, rows - 1)), shift));
        norms[i] = sub_canonical(mont_square(gaps[i]), seven_b_squared);
        STAGE_WORD("norms", "canonical", i, norms[i]);
        if constexpr (i == 0) products[i] = norms[i];
        else products[i] = mont_mul(products[i - 1], norms[i]);
    });
    // This leaves Montgomery form, and so do all its products with the values above.
    u64 inverse = Montgomery::leave(Montgomery::inverse(products[BATCH - 1])).x[0];
    unroll<BATCH>([&](auto back) {
        constexpr int I = BATCH - 1 - back;
        u64 of_norm = inverse;
        if constexpr (I > 0) of_norm = mont_mul(inverse, products[I - 1]), inverse = mont_mul(inverse, norms[I]);
        const u32 row = first + I * threads;
        if (row < rows) inverses[u64(blockIdx.y) * rows + row] = {mont_mul(of_norm, gaps[I]), mont_mul(of_norm, minus_b)};
    });
}

// The columns that one warp evaluates. They share the weight of each row.
constexpr int GROUP = 4;

// The sum of each column's values times their barycentric weights, x / (z - x) = z / (z - x) - 1. A block is one warp, and takes
// every gridDim.y-th run of 32 rows. `point` is 2^64 z, so that the weights are in Montgomery form.
KERNEL(evaluate, 32)(const u64* __restrict__ matrix, const Quadratic* __restrict__ inverses, Quadratic* results, u64 height,
                     u32 rows, u32 columns, Factor point) {
    const u32 first_column = GROUP * blockIdx.x;
    QuadraticSum sums[GROUP];
#pragma unroll 2
    for (u32 row = 32 * blockIdx.y + threadIdx.x; row < rows; row += 32 * gridDim.y) {
        u64 values[GROUP];
        unroll<GROUP>([&](auto i) { values[i] = matrix[min(first_column + i, columns - 1) * height + row]; });
        Quadratic weight = times(inverses[row], point);
        weight.a = sub_canonical(weight.a, Montgomery::one());
        unroll<GROUP>([&](auto i) { sums[i].add(values[i], weight); });
    }
    unroll<GROUP>([&](auto i) {
        Quadratic sum = sums[i].reduced();
        STAGE_QUADRATIC("lanes", i, sum);
        unroll<5>([&](auto bit) {
            sum = plus(sum, {__shfl_xor_sync(~0u, sum.a, 1 << bit), __shfl_xor_sync(~0u, sum.b, 1 << bit)});
        });
        if (threadIdx.x == 0 && first_column + i < columns) results[u64(blockIdx.y) * columns + first_column + i] = sum;
    });
}

// What one opening point adds to the DEEP quotient: (claim - scale * combined) / (z - x). Both constants are multiplied by 2^64,
// so that the numerator is in Montgomery form.
struct Term {
    Quadratic claim;
    Factor scale;
};

INLINE Quadratic quotient(Quadratic combined, const Term& term, Quadratic inverse) {
    const Quadratic scaled = times(combined, term.scale);
    return times(inverse, as_factor({sub_canonical(term.claim.a, scaled.a), sub_canonical(term.claim.b, scaled.b)}));
}

// Combines the columns of each row with `weights`, which are in Montgomery form, and adds up the terms of one or two points.
// The results are in natural order. If `adds` is not zero, they are added to what is there.
KERNEL(deep, 128)(const u64* __restrict__ matrix, const Quadratic* __restrict__ weights, Quadratic* results,
                  const Quadratic* __restrict__ first_inverses, const Quadratic* __restrict__ second_inverses, u64 height,
                  u32 log_rows, u32 columns, u32 points, u32 adds, const Term first, const Term second) {
    const u32 row = thread_index();
    if (row >> log_rows != 0) return;
    QuadraticSum sum;
#pragma unroll 4
    for (u32 column = 0; column < columns; column++) sum.add(matrix[column * height + row], weights[column]);
    const Quadratic combined = sum.reduced();
    STAGE_QUADRATIC("combined", 0, combined);
    Quadratic total = quotient(combined, first, first_inverses[row]);
    if (points == 2) total = plus(total, quotient(combined, second, second_inverses[row]));
    Quadratic& result = results[log_rows == 0 ? 0 : __brev(row) >> (32 - log_rows)];
    result = adds != 0 ? plus(total, result) : total;
}

// Halves the degree: f(x) and f(-x) become (f(x) + f(-x)) / 2 + beta (f(x) - f(-x)) / 2x. `table` has the inverses of the
// points. If `adds` is not zero, the value that the result replaces is added to it, times beta^2.
KERNEL(fold, 128)(const Quadratic* __restrict__ values, const u64* __restrict__ table, Quadratic* results, u32 count,
                  u32 adds, Factor half_beta, Factor beta_squared) {
    const u32 index = thread_index();
    if (index >= count) return;
    const Quadratic low = values[2 * u64(index)], high = values[2 * u64(index) + 1], sum = plus(low, high);
    // 1 / 2 in Montgomery form.
    const u64 half = 1ull << 63, inverse = point_at(table, 2 * index);
    const Quadratic odd = {mont_mul(sub_loose(low.a, high.a), inverse), mont_mul(sub_loose(low.b, high.b), inverse)};
    STAGE_QUADRATIC("odd", 0, odd);
    const Quadratic folded = plus({mont_mul(sum.a, half), mont_mul(sum.b, half)}, times(odd, half_beta));
    results[index] = adds != 0 ? plus(folded, times(results[index], beta_squared)) : folded;
}

struct Message {
    u64 words[12];
};

// Writes `count` messages of `width` words, in each of which the word at `slot` is the next witness. The word after them
// becomes all ones, for `first_witness`.
KERNEL(candidates, 128)(u64* messages, u32 count, u32 width, u32 slot, u64 first_witness, const Message message) {
    const u32 index = thread_index(), place = index % width;
    u64 word = first_witness + index / width;
    unroll<12>([&](auto i) { if (i == place && i != slot) word = message.words[i]; });
    if (index <= count * width) messages[index] = index < count * width ? word : ~0ull;
}

// Finds the first of `count` words, `step` apart, that has no bit of `mask`.
KERNEL(first_witness, 128)(unsigned long long* found, const u64* __restrict__ words, u32 count, u32 step, u64 mask) {
    const u32 index = thread_index();
    if (index < count && (words[index * step] & mask) == 0) atomicMin(found, index);
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: fri -arch=sm_80
