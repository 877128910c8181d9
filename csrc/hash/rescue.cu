// Kernels that hash each row of a matrix with a Rescue sponge. A level of a Merkle tree is hashed as rows of 8
// elements, which are pairs of digests.
//
// - `rescue` hashes one row in each thread.
// - `rescue_scratchpad` does too, but reads the round constants and the MDS matrix from shared memory.
// - `rescue_spread` hashes one row in 16 threads, 12 of which hold one state element each. A quarter of the threads are
//   wasted, but a permutation has a fifth of the latency.

#include "rescue_state.cuh"

// The parameters of one kernel launch. `RescueLaunch` in src/ops/hash/rescue/ has the same fields.
struct RescueLaunch {
    // Measured in u64 words: the offset of the first row, the offset of the first result, the distance between rows,
    // and the distance between the elements of one row.
    u64 first_in, first_out, stride, step;
    // One sponge may span several launches. Between them its state is saved in the row itself, starting at the element
    // with this index.
    u64 saved_state;
    // The distance in words between the digests of one run of rows, and between the runs. See `digest_of`.
    u64 within_run, between_runs;
    // The number of this launch's first row among all rows, and log2 of the number of rows in a run.
    u32 first_row, log_run;
    // Whether the sponge starts from the saved state, and whether it ends by saving its state instead of a digest.
    u32 resumes, saves;
    // The number of rows, the number of elements to absorb from each, and the initial value of the state's TAG_LANE.
    u32 rows, length, tag;
    // The number of steps in a permutation. The data-only variant sets 0, which leaves only the loads and stores.
    u32 steps;
    // A mask: a digest is stored only if (row index & skipped) == 0. The compute-only variant uses it.
    u32 skipped;
    // Whether each row is a whole state of 12 elements, which is permuted once and stored whole.
    u32 whole;
    // The Merkle tree level of the results, or 0 outside a tree, and the number of levels that this launch computes.
    // Above level 1, the rows are read from the output buffer.
    u32 level, levels;
    // The number of rows that one thread block hashes.
    u32 group;
};

// The number of state elements that are saved between launches. RPO and RPX overwrite the rate when they absorb, so
// they save only the capacity.
constexpr int SAVED_LANES = MIDEN ? WIDTH - RATE : WIDTH;

// The new value of the rate element `old` after it absorbs element `at` of the row. Past `length`, it absorbs 0.
INLINE u64 absorbed(u64 old, const RescueLaunch& launch, const u64* row, u32 at, u32 length) {
    return add_words(MIDEN ? 0 : old, at < length ? row[at * launch.step] : 0);
}

// The address of the digest of row `index`. Rows come in runs of 2^log_run, such as the cosets of an LDE, and the
// digests of different runs may be interleaved.
INLINE u64* digest_of(const RescueLaunch& launch, u64* results, u32 index) {
    const u32 row = launch.first_row + index, run = row >> launch.log_run;
    return results + (row - (run << launch.log_run)) * launch.within_run + run * launch.between_runs;
}

// Hashes row `index` in one thread. `level` is used only to name the stage that holds the digest.
template <bool Scratchpad>
INLINE void hash_row(const Table& table, const RescueLaunch& launch, u64* rows, u64* results, u32 index, u32 level) {
    MARK_ITEM(index);
    const auto saved = [&](u32 lane) -> u64& {
        return rows[index * launch.stride + (launch.saved_state + lane) * launch.step];
    };
    const u64* row = rows + index * launch.stride;
    State state = {};
    state.x[TAG_LANE] = launch.tag;
    if (launch.resumes) unroll<SAVED_LANES>([&](auto i) { state.x[i] = add_words(0, saved(i)); });
    if (launch.whole) {
        unroll<4>([&](auto i) { state.x[CAPACITY_START + i] = add_words(0, row[CAPACITY_START + i]); });
        row += RATE_START;
    }
#pragma unroll 1
    for (u32 left = launch.length; left > 0; left -= min(left, RATE), row += RATE * launch.step) {
        unroll<RATE>([&](auto i) {
            state.x[RATE_START + i] = absorbed(state.x[RATE_START + i], launch, row, i, left);
        });
        unroll<WIDTH>([&](auto i) { STAGE_WORD("absorb", "canonical", i, state.x[i]); });
        state.permute<Scratchpad>(table, launch.steps,
                                  launch.whole ? -1 : left > RATE || launch.saves ? CAPACITY_START : RATE_START);
    }
    unroll<DIGEST>([&](auto i) { STAGE_NUMBERED("level", level, i, state.x[RATE_START + i]); });
    if (launch.whole) {
        unroll<WIDTH>([&](auto i) { results[u64(index) * WIDTH + i] = state.x[i]; });
    } else if (launch.saves) {
        unroll<SAVED_LANES>([&](auto i) { saved(i) = state.x[i]; });
    } else if ((index & launch.skipped) == 0) {
        const u64* const digest = state.x + RATE_START;
        ulonglong2* const to = reinterpret_cast<ulonglong2*>(digest_of(launch, results, index));
        to[0] = {digest[0], digest[1]}, to[1] = {digest[2], digest[3]};
    }
}

// Hashes the thread block's rows. Then, until `launch.levels` levels are done, hashes the block's digests in pairs.
template <bool Scratchpad>
INLINE void hash_levels(u64* input, u64* output, const Table& table, const RescueLaunch& launch) {
    u64* rows = (launch.level > 1 ? output : input) + launch.first_in;
    u64* results = output + launch.first_out;
#pragma unroll 1
    for (u32 done = 0;;) {
        const u32 width = launch.group >> done, count = launch.rows >> done, first = blockIdx.x * width;
#pragma unroll 1
        for (u32 index = first + threadIdx.x; index < min(first + width, count); index += blockDim.x) {
            hash_row<Scratchpad>(table, launch, rows, results, index, launch.level + done);
        }
        if (++done == launch.levels) break;
        __syncthreads();
        // The tree is stored as a heap: a level of n nodes starts at node n.
        rows = results, results -= u64(count / 2) * DIGEST;
    }
}

// With more threads in a block, each thread would have too few registers.
constexpr int MAX_THREADS = 512;
#define KERNEL(name)                                             \
    extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) \
    name(u64* input, u64* output, const Table* __restrict__ table, const RescueLaunch launch)

KERNEL(rescue) { hash_levels<false>(input, output, *table, launch); }

KERNEL(rescue_scratchpad) {
    __shared__ Table staged;
    for (u32 i = threadIdx.x; i < sizeof(Table) / 16; i += blockDim.x) {
        reinterpret_cast<int4*>(&staged)[i] = reinterpret_cast<const int4*>(table)[i];
    }
    __syncthreads();
    hash_levels<true>(input, output, staged, launch);
}

// A thread that has no state element or no row repeats another thread's work, so that whole warps take part in
// shuffles.
KERNEL(rescue_spread) {
    const u32 assigned_index = blockIdx.x * launch.group + threadIdx.x / 16, assigned_lane = threadIdx.x % 16;
    const bool is_active = assigned_index < launch.rows && assigned_lane < WIDTH;
    const u32 index = min(assigned_index, launch.rows - 1), lane = min(assigned_lane, WIDTH - 1);
    const u32 in_rate = lane - RATE_START;
    const auto from_lane = [](u64 x, u32 source) { return __shfl_sync(0xFFFFFFFF, x, source, 16); };
    MARK_ITEM(index);

    u64 matrix_row[WIDTH];
    unroll<WIDTH>([&](auto j) { matrix_row[j] = table->matrix[lane][j]; });
    u64* row = (launch.level > 1 ? output : input) + launch.first_in + index * launch.stride;
    u64* const saved = row + (launch.saved_state + lane) * launch.step;
    u64 x = lane == TAG_LANE ? launch.tag : 0;
    if (launch.resumes && is_active && lane < SAVED_LANES) x = add_words(0, *saved);
    if (launch.whole) x = in_rate < RATE ? 0 : add_words(0, row[lane]), row += RATE_START;

#pragma unroll 1
    for (u32 left = launch.length; left > 0; left -= min(left, RATE), row += RATE * launch.step) {
        if (in_rate < RATE) x = absorbed(x, launch, row, in_rate, left);
        if (is_active) STAGE_WORD("absorb", "canonical", lane, x);
#pragma unroll 1
        for (u32 step = 0; step < launch.steps; step++) {
            const Sbox sbox = sbox_of(step);
            const u64 constant = table->constants[step][lane];
            const auto substitute = [&] {
                if (sbox == Sbox::Forward) {
                    x = Group<1>{x}.seventh_power().x[0];
                } else if (hash != Hash::Rpx || sbox == Sbox::Inverse) {
                    x = Group<1>{x}.seventh_root().x[0];
                } else if (sbox == Sbox::Cubic) {
                    const u32 part = lane % 3, first = lane - part;
                    const Cubic power =
                        Cubic{from_lane(x, first), from_lane(x, first + 1), from_lane(x, first + 2)}.seventh_power();
                    x = part == 0 ? power.x[0] : part == 1 ? power.x[1] : power.x[2];
                }
            };
            if constexpr (!MIDEN) substitute();
            if (hash == Hash::Rpx && sbox == Sbox::Cubic) {
                x = add_words(x, constant);
            } else {
                Sum sum = {};
                unroll<WIDTH>([&](auto j) { sum = mul_add(sum, from_lane(x, j), matrix_row[j]); });
                x = reduce_sum(sum, constant);
            }
            if constexpr (MIDEN) substitute();
            if (is_active && round_ended_by(step) != 0) STAGE_NUMBERED("round", round_ended_by(step), lane, x);
        }
    }

    if (is_active && in_rate < DIGEST) STAGE_NUMBERED("level", launch.level, in_rate, x);
    u64* const results = output + launch.first_out;
    if (!is_active) return;
    if (launch.whole) results[u64(index) * WIDTH + lane] = x;
    else if (launch.saves && lane < SAVED_LANES) *saved = x;
    else if (!launch.saves && in_rate < DIGEST && (index & launch.skipped) == 0)
        digest_of(launch, results, index)[in_rate] = x;
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: rescue-rp64 -arch=sm_80 -DHASH=Rp64
// module: rescue-rp64-legacy -arch=sm_80 -DHASH=Rp64Legacy
// module: rescue-rpo -arch=sm_80 -DHASH=Rpo
// module: rescue-rpx -arch=sm_80 -DHASH=Rpx
