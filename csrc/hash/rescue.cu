// Rescue sponges over rows of elements. A level of a Merkle tree is rows of 8.
//
// `rescue` gives a row to each thread. `rescue_scratchpad` does so with the table in shared memory. `rescue_spread` gives
// a row to 16 lanes, of which 12 hold the state: a quarter is wasted, and a permutation takes a fifth of the time.

#include "rescue_state.cuh"

// src/rescue/plan.rs has the same fields.
struct Job {
    // In words: where the first row and the first result lie, how far apart the rows are, and a row's elements.
    u64 first_in, first_out, stride, step;
    // A sponge may take several launches. Between them its state lies among the row's elements, from this one on.
    u64 parked;
    // Where the digests go: see `digest_of`.
    u64 within_run, between_runs;
    u32 first_row, log_run;
    // Whether the sponge starts with the parked state, and whether it ends by parking it.
    u32 resumes, parks;
    u32 rows, length, tag;
    // The steps of a permutation. With none, only the loads and stores are left.
    u32 steps;
    // A result is stored if its row has none of these bits.
    u32 skipped;
    // Whether a row is a whole state, to be permuted once and stored whole.
    u32 whole;
    // The level of the tree that the results are, or 0; above 1 the rows lie in the output. And how many levels to do.
    u32 level, levels;
    // The rows of one block.
    u32 group;
};

// The lanes that outlast a block. Miden's hashes overwrite all but the capacity.
constexpr int PARKED = MIDEN ? WIDTH - RATE : WIDTH;

INLINE u64 absorbed(u64 old, const Job& job, const u64* row, u32 at, u32 length) {
    return add_words(MIDEN ? 0 : old, at < length ? row[at * job.step] : 0);
}

// Rows come in runs of 2^log_run, such as the cosets of an extension, whose digests may lie between each other's.
INLINE u64* digest_of(const Job& job, u64* results, u32 index) {
    const u32 row = job.first_row + index, run = row >> job.log_run;
    return results + (row - (run << job.log_run)) * job.within_run + run * job.between_runs;
}

template <bool Staged>
INLINE void hash_row(const Table& table, const Job& job, u64* rows, u64* results, u32 index, u32 level) {
    MARK_ITEM(index);
    const auto parked = [&](u32 lane) -> u64& { return rows[index * job.stride + (job.parked + lane) * job.step]; };
    const u64* row = rows + index * job.stride;
    State state = {};
    state.x[TAG_LANE] = job.tag;
    if (job.resumes) unroll<PARKED>([&](auto i) { state.x[i] = add_words(0, parked(i)); });
    if (job.whole) {
        unroll<4>([&](auto i) { state.x[CAPACITY_START + i] = add_words(0, row[CAPACITY_START + i]); });
        row += RATE_START;
    }
#pragma unroll 1
    for (u32 left = job.length; left > 0; left -= min(left, RATE), row += RATE * job.step) {
        unroll<RATE>([&](auto i) { state.x[RATE_START + i] = absorbed(state.x[RATE_START + i], job, row, i, left); });
        unroll<WIDTH>([&](auto i) { STAGE_WORD("absorb", "canonical", i, state.x[i]); });
        state.permute<Staged>(table, job.steps, job.whole ? -1 : left > RATE || job.parks ? CAPACITY_START : RATE_START);
    }
    unroll<DIGEST>([&](auto i) { STAGE_NUMBERED("level", level, i, state.x[RATE_START + i]); });
    if (job.whole) {
        unroll<WIDTH>([&](auto i) { results[u64(index) * WIDTH + i] = state.x[i]; });
    } else if (job.parks) {
        unroll<PARKED>([&](auto i) { parked(i) = state.x[i]; });
    } else if ((index & job.skipped) == 0) {
        const u64* const digest = state.x + RATE_START;
        ulonglong2* const to = reinterpret_cast<ulonglong2*>(digest_of(job, results, index));
        to[0] = {digest[0], digest[1]}, to[1] = {digest[2], digest[3]};
    }
}

// A block hashes its rows and then, for as many levels as the job says, its own results in pairs.
template <bool Staged>
INLINE void climb(u64* input, u64* output, const Table& table, const Job& job) {
    u64* rows = (job.level > 1 ? output : input) + job.first_in;
    u64* results = output + job.first_out;
#pragma unroll 1
    for (u32 climbed = 0;;) {
        const u32 width = job.group >> climbed, count = job.rows >> climbed, first = blockIdx.x * width;
#pragma unroll 1
        for (u32 index = first + threadIdx.x; index < min(first + width, count); index += blockDim.x) {
            hash_row<Staged>(table, job, rows, results, index, job.level + climbed);
        }
        if (++climbed == job.levels) break;
        __syncthreads();
        // A level of n nodes starts at node n.
        rows = results, results -= u64(count / 2) * DIGEST;
    }
}

// With more threads in a block, each has too few registers.
constexpr int MOST_THREADS = 512;
#define KERNEL(name)                                                \
    extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1) \
    name(u64* input, u64* output, const Table* __restrict__ table, const Job job)

KERNEL(rescue) { climb<false>(input, output, *table, job); }

KERNEL(rescue_scratchpad) {
    __shared__ Table staged;
    for (u32 i = threadIdx.x; i < sizeof(Table) / 16; i += blockDim.x) {
        reinterpret_cast<int4*>(&staged)[i] = reinterpret_cast<const int4*>(table)[i];
    }
    __syncthreads();
    climb<true>(input, output, staged, job);
}

// Lanes that have no element or no row of their own repeat another's work, so that whole warps shuffle.
KERNEL(rescue_spread) {
    const u32 own_index = blockIdx.x * job.group + threadIdx.x / 16, own_lane = threadIdx.x % 16;
    const bool counts = own_index < job.rows && own_lane < WIDTH;
    const u32 index = min(own_index, job.rows - 1), lane = min(own_lane, WIDTH - 1), in_rate = lane - RATE_START;
    const auto from_lane = [](u64 x, u32 source) { return __shfl_sync(0xFFFFFFFF, x, source, 16); };
    MARK_ITEM(index);

    u64 matrix_row[WIDTH];
    unroll<WIDTH>([&](auto j) { matrix_row[j] = table->matrix[lane][j]; });
    u64* row = (job.level > 1 ? output : input) + job.first_in + index * job.stride;
    u64* const parked = row + (job.parked + lane) * job.step;
    u64 x = lane == TAG_LANE ? job.tag : 0;
    if (job.resumes && counts && lane < PARKED) x = add_words(0, *parked);
    if (job.whole) x = in_rate < RATE ? 0 : add_words(0, row[lane]), row += RATE_START;

#pragma unroll 1
    for (u32 left = job.length; left > 0; left -= min(left, RATE), row += RATE * job.step) {
        if (in_rate < RATE) x = absorbed(x, job, row, in_rate, left);
        if (counts) STAGE_WORD("absorb", "canonical", lane, x);
#pragma unroll 1
        for (u32 step = 0; step < job.steps; step++) {
            const Sbox sbox = sbox_of(step);
            const u64 constant = table->constants[step][lane];
            const auto substitute = [&] {
                if (sbox == Sbox::Forward) {
                    x = Group<1>{x}.seventh_power().x[0];
                } else if (hash != Hash::Rpx || sbox == Sbox::Inverse) {
                    x = Group<1>{x}.seventh_root().x[0];
                } else if (sbox == Sbox::Cubic) {
                    const u32 part = lane % 3, first = lane - part;
                    const Cubic power = Cubic{from_lane(x, first), from_lane(x, first + 1), from_lane(x, first + 2)}.seventh_power();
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
            if (counts && round_ended_by(step) != 0) STAGE_NUMBERED("round", round_ended_by(step), lane, x);
        }
    }

    if (counts && in_rate < DIGEST) STAGE_NUMBERED("level", job.level, in_rate, x);
    u64* const results = output + job.first_out;
    if (!counts) return;
    if (job.whole) results[u64(index) * WIDTH + lane] = x;
    else if (job.parks && lane < PARKED) *parked = x;
    else if (!job.parks && in_rate < DIGEST && (index & job.skipped) == 0) digest_of(job, results, index)[in_rate] = x;
}
