// Kernels that hash each row of a matrix with a Rescue sponge.
//
// - `rescue` hashes one row in each thread.
// - `rescue_scratchpad` does too, but reads the round constants and the MDS matrix from shared memory.
// - `rescue_spread` hashes one row in 16 threads, 12 of which hold one state element each. A quarter of the threads are
//   wasted, but a permutation has a fifth of the latency.

#include "rescue_state.cuh"
#include "rows.cuh"

// The number of state elements that are saved between launches. RPO and RPX overwrite the rate when they absorb, so
// they save only the capacity.
constexpr int SAVED_LANES = MIDEN ? WIDTH - RATE : WIDTH;

// The new value of the rate element `old` after it absorbs element `at` of the row. Past `length`, it absorbs 0.
INLINE u64 absorbed(u64 old, const HashLaunch& launch, const u64* row, u32 at, u32 length) {
    return add_words(MIDEN ? 0 : old, at < length ? row[at * launch.step] : 0);
}

// The initial value of the state's TAG_LANE.
INLINE u32 tag(const HashLaunch& launch) { return MIDEN ? launch.total % RATE : launch.total; }

// The number of elements to absorb from each row. A whole state's capacity is loaded beforehand.
INLINE u32 length(const HashLaunch& launch) { return launch.holds == Holds::State ? RATE : launch.length; }

// Hashes the thread block's rows, one in each thread.
template <bool Scratchpad>
INLINE void hash_rows(u64* input, u64* output, const Table& table, const HashLaunch& launch) {
    const bool is_state = launch.holds == Holds::State;
    hash_levels(input, output, launch, [&](u64* start, u64* results, u32 index, u32 level) {
        const auto saved = [&](u32 lane) -> u64& { return start[(launch.saved_state + lane) * launch.step]; };
        const u64* row = start;
        State state = {};
        state.x[TAG_LANE] = tag(launch);
        if (launch.resumes()) unroll<SAVED_LANES>([&](auto i) { state.x[i] = add_words(0, saved(i)); });
        if (is_state) {
            unroll<4>([&](auto i) { state.x[CAPACITY_START + i] = add_words(0, row[CAPACITY_START + i]); });
            row += RATE_START;
        }
#pragma unroll 1
        for (u32 left = length(launch); left > 0; left -= min(left, RATE), row += RATE * launch.step) {
            unroll<RATE>([&](auto i) {
                state.x[RATE_START + i] = absorbed(state.x[RATE_START + i], launch, row, i, left);
            });
            unroll<WIDTH>([&](auto i) { STAGE_WORD("absorb", "canonical", i, state.x[i]); });
            state.permute<Scratchpad>(table, launch.steps,
                                      is_state ? -1 : left > RATE || launch.saves() ? CAPACITY_START : RATE_START);
        }
        unroll<DIGEST>([&](auto i) { STAGE_NUMBERED("level", level, i, state.x[RATE_START + i]); });
        if (is_state) unroll<WIDTH>([&](auto i) { results[u64(index) * WIDTH + i] = state.x[i]; });
        else if (launch.saves()) unroll<SAVED_LANES>([&](auto i) { saved(i) = state.x[i]; });
        else launch.store_digest(results, index, state.x + RATE_START);
    });
}

KERNEL(rescue) { hash_rows<false>(input, output, *table, launch); }

KERNEL(rescue_scratchpad) {
    __shared__ Table staged;
    for (u32 i = threadIdx.x; i < sizeof(Table) / 16; i += blockDim.x) {
        reinterpret_cast<int4*>(&staged)[i] = reinterpret_cast<const int4*>(table)[i];
    }
    __syncthreads();
    hash_rows<true>(input, output, staged, launch);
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
    u64 x = lane == TAG_LANE ? tag(launch) : 0;
    if (launch.resumes() && is_active && lane < SAVED_LANES) x = add_words(0, *saved);
    if (launch.holds == Holds::State) x = in_rate < RATE ? 0 : add_words(0, row[lane]), row += RATE_START;

#pragma unroll 1
    for (u32 left = length(launch); left > 0; left -= min(left, RATE), row += RATE * launch.step) {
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
    if (launch.holds == Holds::State) results[u64(index) * WIDTH + lane] = x;
    else if (launch.saves() && lane < SAVED_LANES) *saved = x;
    else if (!launch.saves() && in_rate < DIGEST && (index & launch.skipped) == 0)
        launch.digest_of(results, index)[in_rate] = x;
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: rescue-rp64 -arch=sm_80 -DHASH=Rp64
// module: rescue-rp64-legacy -arch=sm_80 -DHASH=Rp64Legacy
// module: rescue-rpo -arch=sm_80 -DHASH=Rpo
// module: rescue-rpx -arch=sm_80 -DHASH=Rpx
