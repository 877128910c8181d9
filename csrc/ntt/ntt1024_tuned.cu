// The tuned NTT-1024. One warp does one transform, as a 32 x 32 matrix. docs/kernels.md has a diagram of the data flow.
//
// Lane j2 does the NTT-32 of column j2, x[32 j1 + j2], and the warp transposes the limbs without normalizing them. Lane
// k1 multiplies row k1 by the twiddle factors w^(j2 k1) and does a second NTT-32. The products are in the Gaussian
// form, as gauss32.cuh describes.
//
// On sm_90 a block has 12 warps and 210 KB of shared memory. Otherwise it has 8 warps and 81 KB (the compact kernel).
// On sm_90 a launch may instead have blocks of 6 warps, two to a multiprocessor. It then takes turns with the launches
// before and after it, as turns.cuh describes, and while one block starts or ends, the other keeps the pipes busy.

#include "gauss32.cuh"
#include "ntt32.cuh"
#include "ntt_step.cuh"
#include "prefetch.cuh"
#include "turns.cuh"

// Whether to end with `normalize_lifted`, which is shorter than `normalize`.
#ifndef LIFTS
#define LIFTS false
#endif

constexpr bool HOPPER = __CUDA_ARCH_LIST__ >= 900;
constexpr int WARPS = HOPPER ? 12 : 8;

// The part of an element that goes through shared memory at one time: all four limbs on sm_90, and otherwise two.
#if __CUDA_ARCH__ >= 900
using Piece = int4;
#else
using Piece = int2;
#endif

// The 16-byte quads in one row of the transpose.
constexpr int ROW_QUADS = 32 * sizeof(Piece) / 16;

// One warp's shared memory. It holds the transpose, and between two transposes the prefetched input.
union alignas(128) Buffer {
    int4 quads[32 * ROW_QUADS + 8];
    u64 input[1024];

    // Any eight consecutive rows of the transpose must start in different banks. So the rows are sorted by their number
    // modulo 8, with 16 bytes of padding after every four.
    INLINE int4* row(u32 number) { return quads + number % 8 * (4 * ROW_QUADS + 1) + number / 8 * ROW_QUADS; }
};

struct Shared {
    // The twiddle factor w^(j2 k1) is at index 32 j2 + k1.
    Twiddle twiddles[32 * 32];
    u64 barriers[WARPS];
    // A block has only as many of these as it has warps.
    Buffer buffers[WARPS];
};
extern __shared__ __align__(128) char shared_bytes[];

// The transpose. Each lane calls `put` for its column, then `exchange` once, and then `get` for its row.
class Transpose {
    Buffer& buffer;
    Limbs held[32];

public:
    INLINE explicit Transpose(Buffer& buffer) : buffer(buffer) {}

#if __CUDA_ARCH__ >= 900
    INLINE void put(int k1, Limbs x) { buffer.row(k1)[lane_id()] = {x.x0, x.x1, x.x2, x.x3}; }
    INLINE void exchange() { __syncwarp(); }
    INLINE Limbs get(int j2) const {
        const int4 x = buffer.row(lane_id())[j2];
        return {x.x, x.y, x.z, x.w};
    }
#else
    INLINE void put(int k1, Limbs x) {
        piece(k1) = {x.x0, x.x1};
        held[k1] = x;
    }
    INLINE void exchange() {
        __syncwarp();
        unroll<32>([&](auto j2) { held[j2].x0 = read(j2).x, held[j2].x1 = read(j2).y; });
        __syncwarp();
        unroll<32>([&](auto k1) { piece(k1) = {held[k1].x2, held[k1].x3}; });
        __syncwarp();
    }
    INLINE Limbs get(int j2) const { return {held[j2].x0, held[j2].x1, read(j2).x, read(j2).y}; }

private:
    INLINE int2& piece(int k1) { return reinterpret_cast<int2*>(buffer.row(k1))[lane_id()]; }

    // Reads pieces in pairs, because with this row stride 8-byte reads would have bank conflicts.
    INLINE int2 read(int j2) const {
        const int4 pair = buffer.row(lane_id())[j2 / 2];
        return j2 % 2 == 0 ? int2{pair.x, pair.y} : int2{pair.z, pair.w};
    }
#endif
};

// Does the first NTT-32, on this lane's column, and puts the results into the transpose.
INLINE void transform_column(const u64 (&word)[32], Transpose& transpose) {
    Limbs x[32];
    unroll<32>([&](auto j1) { x[j1] = split(word[j1]); });
    ntt32<1>(x, [&](auto k1, Limbs value) { transpose.put(k1, k1 == 0 ? centred(value) : value); });
}

// Multiplies this lane's row by the twiddle factors, and does the eight NTT-4s of the second NTT-32.
INLINE void twiddle_row(const Transpose& transpose, const Twiddle* twiddles, Gauss (&y)[32]) {
    // ptxas simplifies the product with this constant.
    constexpr Twiddle ONE{1, 0, 1 << 24, 0};
    ntt4s_of_products(y, [&](int j, Gauss addend) {
        const Limbs x = transpose.get(j);
        STAGE_LIMBS("transpose", j, x);
        const Gauss result = twiddle(x, j == 0 ? ONE : twiddles[32 * j], addend);
        STAGE_GAUSS("twiddle", j, result);
        return result;
    });
    unroll<32>([&](auto index) { STAGE_GAUSS("ntt4-2", index, y[index]); });
}

// Does the shifts and the four NTT-8s of the second NTT-32, and stores the results.
INLINE void finish_row(const Gauss (&y)[32], Output<32>& output) {
    const auto mark = [](int index, Limbs shifted) { STAGE_LIMBS("shift-2", index, shifted); };
    for_each_ntt8(y, mark, [&](u32 group, Limbs (&x)[8]) {
        if constexpr (LIFTS) x[0] = lifted(x[0]);
        ntt8(x, [&](auto k, Limbs value) {
            STAGE_LIMBS("ntt8-2", group + 4 * k, value);
            const u64 canonical = LIFTS ? normalize_lifted(value) : normalize(value);
            STAGE_WORD("normalize", "canonical", group + 4 * k, canonical);
            output.put(4 * k, canonical);
        });
        output.advance();
    });
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
ntt1024_tuned(u64* data, u32 count, const Twiddle* twiddles, u32* work_counter, u64* excerpts) {
    const Batch batch{data, count, work_counter, excerpts};
    const u32 lane = lane_id(), warp = warp_id();
    Shared& shared = *reinterpret_cast<Shared*>(shared_bytes);
    Buffer& buffer = shared.buffers[warp];

    // The blocks' turns follow the work counter, which a launch that takes turns does not use.
    const bool takes_turns = HOPPER && blockDim.x < 32 * WARPS;
    const auto turns = [&] { return reinterpret_cast<Turns*>(work_counter) + 1 + blockIdx.x; };

    // The next kernel launch may start early, and load its twiddle table while this launch finishes.
    if (!takes_turns) allow_next_launch();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < 32 * 32; i += blockDim.x) copy_16(shared.twiddles + i, twiddles + i);
    commit_copies();
    Prefetch prefetch(shared.barriers + warp);
    if (takes_turns && threadIdx.x == 0) turns()->await();
    // Before sm_90 a launch cannot start early, so there the first fetch overlaps with the table's.
    if constexpr (HOPPER) await_copies(), __syncthreads();
    if (takes_turns) allow_next_launch(), fence_global_for_bulk();
    else await_last_launch();

    constexpr bool fetches = mode != Mode::ComputeOnly;
    Queue queue(batch, warp);
    const bool has_first = fetches && queue.current < count;
    const u64* const first = has_first ? batch.transform(queue.current) : nullptr;
    // With no arithmetic to start early, the waves would only delay the data.
    if constexpr (mode != Mode::DataOnly) prefetch.start_first(buffer.input, first, warp);
    else if (has_first) prefetch.start(buffer.input, first);
    if constexpr (!HOPPER) commit_copies(), await_earlier_copies(), __syncthreads();

    // The compute-only mode uses the first half of the twiddle table as its input.
    const u64* const input = fetches ? buffer.input : reinterpret_cast<const u64*>(shared.twiddles);
#pragma unroll 1
    for (; queue.current < count; queue.advance()) {
        const u32 index = queue.current;
        MARK_ITEM(index);
        queue.claim();
        u64 word[32];
        if constexpr (fetches) prefetch.wait();
        unroll<32>([&](auto j1) {
            word[j1] = input[lane + 32 * j1];
            STAGE_WORD("load", "u64", j1, word[j1]);
        });
        __syncwarp();

        Transpose transpose(buffer);
        Gauss y[32];
        if constexpr (mode == Mode::DataOnly) {
            // Each word is sent twice, so that the transpose moves 16 bytes per element as it does for limbs.
            unroll<32>([&](auto k1) {
                const int low = word[k1], high = word[k1] >> 32;
                transpose.put(k1, {low, high, low, high});
            });
            transpose.exchange();
            unroll<32>([&](auto j2) {
                const Limbs x = transpose.get(j2);
                word[j2] = u32(x.x0 & x.x2) | u64(x.x1 & x.x3) << 32;
            });
        } else {
            transform_column(word, transpose);
            transpose.exchange();
            twiddle_row(transpose, shared.twiddles + lane, y);
        }

        __syncwarp();
        if (fetches && queue.next < count) prefetch.start(buffer.input, batch.transform(queue.next));

        Output<32> output(batch, index, buffer.input + lane);
        if constexpr (mode == Mode::DataOnly) unroll<32>([&](auto k2) { output.put(k2, word[k2]); });
        else finish_row(y, output);
    }

    if (!takes_turns) return;
    __syncthreads();
    if (threadIdx.x == 0) turns()->pass_on();
    // The launches still end in order.
    await_last_launch();
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: ntt1024-lifted -arch=sm_90 -DMODE=Full -DLIFTS=true
// module: ntt1024-lifted-compute-only -arch=sm_90 -DMODE=ComputeOnly -DLIFTS=true
// module: ntt1024-tuned -arch=sm_90 -DMODE=Full
// module: ntt1024-tuned-compute-only -arch=sm_90 -DMODE=ComputeOnly
// module: ntt1024-tuned-data-only -arch=sm_90 -DMODE=DataOnly
// module: ntt1024-tuned-compact -arch=sm_80 -DMODE=Full
// module: ntt1024-tuned-compact-compute-only -arch=sm_80 -DMODE=ComputeOnly
// module: ntt1024-tuned-compact-data-only -arch=sm_80 -DMODE=DataOnly
