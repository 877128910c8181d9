// The classic NTT-1024, which follows the design of Yrrid Software's GoldilocksNTT.
//
// One warp does one transform, as a 32 x 32 matrix. w is the 1024th root of unity.
//   1. Lane j2 does the NTT-32 of column j2, x[32 j1 + j2], and normalizes the results.
//   2. The warp transposes the u64s through shared memory.
//   3. Lane k1 multiplies row k1 by the twiddle factors w^(j2 k1), which it computes as a running product.
//   4. Lane k1 does the NTT-32 of its row and normalizes again, which gives X[k1 + 32 k2].

#include "ntt32.cuh"

constexpr int THREADS = 384;

// Row k1 of shared memory holds output k1 of every thread's first NTT-32. The odd stride spreads a column over all the
// banks.
constexpr int STRIDE = THREADS + 1;
extern __shared__ u64 rows[];

// roots[k] = w^k for k < 32.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
ntt1024_classic(u64* data, u32 count, const u64* roots, u32* work_counter, u64* excerpts) {
    const Batch batch{data, count, work_counter, excerpts};
    const u32 lane = lane_id(), warp = warp_id();
    u64* const column = rows + threadIdx.x;
    const u64* const row = rows + lane * STRIDE + 32 * warp;

    for (Queue queue(batch, warp); queue.current < count; queue.advance()) {
        const u32 index = queue.current;
        MARK_ITEM(index);
        // The compute-only mode reads transform 0 every time, from L1.
        const u64* const input = batch.transform(mode == Mode::ComputeOnly ? 0 : index) + lane;
        u64 word[32];
        Limbs x[32];
        unroll<32>([&](auto j1) {
            word[j1] = mode == Mode::ComputeOnly ? __ldca(input + 32 * j1) : __ldcg(input + 32 * j1);
            STAGE_WORD("load", "u64", j1, word[j1]);
        });

        if constexpr (mode == Mode::DataOnly) {
            unroll<32>([&](auto k1) { column[k1 * STRIDE] = word[k1]; });
        } else {
            unroll<32>([&](auto j1) { x[j1] = split(word[j1]); });
            ntt32<1>(x, [&](auto k1, Limbs value) {
                const u64 canonical = normalize(value);
                STAGE_WORD("normalize", "canonical", k1, canonical);
                column[k1 * STRIDE] = canonical;
            });
        }

        __syncwarp();
        unroll<32>([&](auto j2) {
            word[j2] = row[j2];
            STAGE_WORD("transpose", "canonical", j2, word[j2]);
        });
        // Without this barrier, the next transform could overwrite words that other lanes have not read yet.
        __syncwarp();
        queue.claim();

        Output<STRIDE> output(batch, index, column);
        if constexpr (mode == Mode::DataOnly) {
            unroll<32>([&](auto k2) { output.put(k2, word[k2]); });
        } else {
            // The root is reloaded for each transform. Otherwise ptxas would compute its powers once, and spill them.
            const u64 root = __ldca(roots + lane);
            u64 factor = root;
            unroll<32>([&](auto j2) {
                if constexpr (j2 > 1) factor = mul_loose(factor, root);
                x[j2] = j2 == 0 ? split(word[0]) : mul(word[j2], factor);
                STAGE_LIMBS("twiddle", j2, x[j2]);
            });
            ntt32<2>(x, [&](auto k2, Limbs value) {
                const u64 canonical = normalize(value);
                STAGE_WORD("normalize-2", "canonical", k2, canonical);
                output.put(k2, canonical);
            });
        }
    }
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: ntt1024-classic -arch=sm_80 -DMODE=Full
// module: ntt1024-classic-compute-only -arch=sm_80 -DMODE=ComputeOnly
// module: ntt1024-classic-data-only -arch=sm_80 -DMODE=DataOnly
