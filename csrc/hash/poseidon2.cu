// The kernel that hashes each row of a matrix with Plonky3's Poseidon2 sponge, one row in each thread.
//
// The sponge has no padding. Each block overwrites the first lanes of the state, so a short last block leaves some
// lanes of the rate as they were. The two children of a node, or a whole state, are one block.

#include "poseidon2.cuh"
#include "rows.cuh"

constexpr u32 RATE = WIDTH - 4;

KERNEL(poseidon2) {
    const u32 block = launch.holds == Holds::Pair || launch.holds == Holds::State ? launch.total : RATE;
    // The lanes before this one are overwritten by every block, so they are not saved between launches.
    const u32 first_saved = (launch.total - 1) % RATE + 1;
    hash_levels(input, output, launch, [&](u64* row, u64* results, u32 index, u32 level) {
        const auto saved = [&](u32 lane) -> u64& { return row[(launch.saved_state + lane - first_saved) * launch.step]; };
        u64 state[WIDTH] = {};
        if (launch.resumes()) unroll<WIDTH>([&](auto i) { if (i >= first_saved) state[i] = saved(i); });
        const u64* word = row;
#pragma unroll 1
        for (u32 left = launch.length; left > 0;) {
            const u32 count = min(left, block);
            left -= count;
            unroll<WIDTH>([&](auto i) { if (i < count) state[i] = *word, word += launch.step; });
            if (launch.steps != 0) permute(state, *table);
        }
        unroll<DIGEST>([&](auto i) { STAGE_NUMBERED("level", level, i, state[i]); });
        if (launch.holds == Holds::State) unroll<WIDTH>([&](auto i) { results[u64(index) * WIDTH + i] = state[i]; });
        else if (launch.saves()) unroll<WIDTH>([&](auto i) { if (i >= first_saved) saved(i) = state[i]; });
        else launch.store_digest(results, index, state);
    });
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: poseidon2 -arch=sm_80 -DWIDTH=12
// module: poseidon2-w8 -arch=sm_80 -DWIDTH=8
