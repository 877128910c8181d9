// What the kernels of every hash share: their parameters, the places of rows and digests, and the loop over the levels
// of a Merkle tree. A level of a tree is hashed as rows of 8 words, which are pairs of digests.
#pragma once

#include "../marks.cuh"
#include "../unroll.cuh"

constexpr int DIGEST = 4;

// What a row holds. The first three are `Operation` in src/ops/hash/rows.rs. A `State` is permuted once, and stored whole.
enum class Holds : u32 { Elements, Digests, Pair, State };

// The parameters of one kernel launch. `HashLaunch` in src/ops/hash/launch.rs writes them.
struct HashLaunch {
    // Measured in u64 words: the offset of the first row, the offset of the first result, the distance between rows,
    // and the distance between the elements of one row.
    u64 first_in, first_out, stride, step;
    // One row may span several launches. Between them the hash's state is saved in the row itself, starting at the
    // element with this index.
    u64 saved_state;
    // The distance in words between the digests of one run of rows, and between the runs. See `digest_of`.
    u64 within_run, between_runs;
    // The number of this launch's first row among all rows, and log2 of the number of rows in a run.
    u32 first_row, log_run;
    // If not zero, there are 2^reversed_bits digests, and they are stored in bit-reversed order.
    u32 reversed_bits;
    // The number of rows. Then the words of each row: in earlier launches, in this one, and in all.
    u32 rows, absorbed, length, total;
    Holds holds;
    // The number of steps in a permutation. The data-only variant sets 0, which leaves only the loads and stores.
    u32 steps;
    // A mask: a digest is stored only if (row index & skipped) == 0. The compute-only variant uses it.
    u32 skipped;
    // The Merkle tree level of the results, or 0 outside a tree, and the number of levels that this launch computes.
    // Above level 1, the rows are read from the output buffer.
    u32 level, levels;
    // The number of rows that one thread block hashes.
    u32 group;

    // Whether the launch starts from the saved state, and whether it ends by saving its state instead of a digest.
    INLINE bool resumes() const { return absorbed != 0; }
    INLINE bool saves() const { return absorbed + length != total; }

    // The address of the digest of row `index`. Rows come in runs of 2^log_run, such as the cosets of an LDE, and the
    // digests of different runs may be interleaved.
    INLINE u64* digest_of(u64* results, u32 index) const {
        const u32 row = first_row + index, run = row >> log_run;
        const u64 offset = (row - (run << log_run)) * within_run + run * between_runs;
        return results + (reversed_bits == 0 ? offset : u64(__brev(offset / DIGEST) >> (32 - reversed_bits)) * DIGEST);
    }

    INLINE void store_digest(u64* results, u32 index, const u64* digest) const {
        if ((index & skipped) != 0) return;
        ulonglong2* const to = reinterpret_cast<ulonglong2*>(digest_of(results, index));
        to[0] = {digest[0], digest[1]}, to[1] = {digest[2], digest[3]};
    }
};

// Hashes the thread block's rows. Then, until `launch.levels` levels are done, hashes the block's digests in pairs.
// `hash_row` takes the row's first word, the results, the row's index, and the level, which only names a stage.
template <typename F>
INLINE void hash_levels(u64* input, u64* output, const HashLaunch& launch, F hash_row) {
    u64* rows = (launch.level > 1 ? output : input) + launch.first_in;
    u64* results = output + launch.first_out;
#pragma unroll 1
    for (u32 done = 0;;) {
        const u32 width = launch.group >> done, count = launch.rows >> done, first = blockIdx.x * width;
#pragma unroll 1
        for (u32 index = first + threadIdx.x; index < min(first + width, count); index += blockDim.x) {
            MARK_ITEM(index);
            hash_row(rows + index * launch.stride, results, index, launch.level + done);
        }
        if (++done == launch.levels) break;
        __syncthreads();
        // The tree is stored as a heap: a level of n nodes starts at node n.
        rows = results, results -= u64(count / 2) * DIGEST;
    }
}

// With more threads in a block, each thread would have too few registers.
constexpr int MAX_THREADS = 512;
// `Table` is the hash's constants.
#define KERNEL(name)                                             \
    extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) \
    name(u64* input, u64* output, const Table* __restrict__ table, const HashLaunch launch)
