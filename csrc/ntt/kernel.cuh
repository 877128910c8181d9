// What the NTT-1024 kernels have in common: their modes, their parameters, the work queue, and the storing of results.
#pragma once

#include "../unroll.cuh"

// Each kernel is compiled in three modes, selected by the macro MODE. Every mode writes a result that the host checks,
// so the compiler cannot optimise its work away.
enum class Mode {
    Full,
    // Does all the arithmetic, always on one input that stays inside the multiprocessor. Only 32 words of each result
    // are written to global memory.
    ComputeOnly,
    // Does all the loads and stores, global and shared, but no arithmetic. The result is each 32 x 32 input,
    // transposed.
    DataOnly,
};
constexpr Mode mode = Mode::MODE;

#define MARKED (mode == Mode::Full)
#include "../marks.cuh"

constexpr u32 ALL_LANES = 0xFFFFFFFF;

INLINE u32 lane_id() { return threadIdx.x % 32; }

// The shuffle tells ptxas that all lanes have the same value, so it keeps the value, and whatever is computed from it,
// in uniform registers.
INLINE u32 warp_id() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

// The kernels' parameters.
struct Batch {
    u64* data;
    u32 count;
    // The atomic work counter of `Queue`. It is zero before and after each kernel launch.
    u32* work_counter;
    // Where the compute-only mode writes its 32 words for each transform.
    u64* excerpts;

    INLINE u64* transform(u32 index) const { return data + u64(index) * 1024; }
};

// The work queue, which decides which transforms a warp does.
//
// A batch of up to four transforms per warp uses static scheduling: the warps get them round-robin. Such a batch may
// fit in L2, and each transform then stays near the multiprocessor that processed it in the previous launch.
//
// In a larger batch, only each warp's first two transforms are static. Warps claim the rest from an atomic work
// counter, because the multiprocessors get unequal shares of the DRAM bandwidth.
class Queue {
    const Batch& batch;
    u32 claimed;

    INLINE static u32 all_warps() { return gridDim.x * (blockDim.x / 32); }
    INLINE bool is_static() const { return batch.count <= 4 * all_warps(); }

public:
    u32 current, next;

    INLINE Queue(const Batch& batch, u32 warp)
        : batch(batch), current(warp * gridDim.x + blockIdx.x), next(current + all_warps()) {}

    // Claims the transform after `next`. Claiming that far ahead hides the latency of the atomic. The counter is
    // incremented once for each of the batch's transforms, so it wraps back to zero by the end of the launch.
    INLINE void claim() {
        claimed = !is_static() && lane_id() == 0 ? atomicInc(batch.work_counter, batch.count - 1) : 0;
    }

    INLINE void advance() {
        current = next;
        next = is_static() ? next + all_warps() : 2 * all_warps() + __shfl_sync(ALL_LANES, claimed, 0);
    }
};

// Stores a lane's 32 results. Result k is element lane + 32 k of the transform.
//
// The compute-only mode writes them to shared memory instead, at scratch[k * Stride], so that it executes as many
// stores as the full kernel. It then copies result (index mod 32) to global memory.
template <int Stride>
class Output {
    static constexpr bool to_scratch = mode == Mode::ComputeOnly;
    u64* at;
    const volatile u64* chosen;
    u64* excerpt;

public:
    INLINE Output(const Batch& batch, u32 index, u64* scratch)
        : at(to_scratch ? scratch : batch.transform(index) + lane_id()),
          chosen(scratch + index % 32 * Stride),
          excerpt(batch.excerpts + u64(index) * 32 + lane_id()) {}

    INLINE void put(int k, u64 value) {
        if constexpr (to_scratch) static_cast<volatile u64*>(at)[Stride * k] = value;
        else at[32 * k] = value;
    }

    // Moves on by one result: `put(k)` now writes where `put(k + 1)` did.
    INLINE void advance() { at += to_scratch ? Stride : 32; }

    INLINE ~Output() {
        if constexpr (to_scratch) *excerpt = *chosen;
    }
};
