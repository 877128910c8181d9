// What the NTT-1024 kernels share: their modes, their marks, and the queue from which warps take transforms.
#pragma once

#include "primitives.cuh"

// One source gives three kernels. Each leaves a result that the host checks, so none can be optimised away.
enum class Mode {
    Full,
    // All the arithmetic, on a copy of transform 0 that stays in L1. Only a checksum of each result is stored.
    ComputeOnly,
    // All the loads and stores, global and shared, with no arithmetic. It transposes each 32 x 32 block.
    DataOnly,
};
constexpr Mode mode = Mode::MODE;

constexpr u32 ALL_LANES = 0xFFFFFFFF;

// Calls f(Index<0>), ..., f(Index<N - 1>). Unlike a loop counter, the index can be a template argument.
template <int I>
struct Index {
    __host__ __device__ constexpr operator int() const { return I; }
};

template <int N, typename F>
INLINE void unroll(F f) {
    if constexpr (N > 0) {
        unroll<N - 1>(f);
        f(Index<N - 1>{});
    }
}

// Marks are comments in the PTX: they leave the machine code as it is.
#define MARK(...) \
    if constexpr (mode == Mode::Full) asm volatile(__VA_ARGS__)
#define MARK_ITEM(item) MARK("// @item %0" ::"r"(item))
#define STAGE_WORD(name, form, index, v) MARK("// @stage " name " " form " %0 %1" ::"r"(int(index)), "l"(v))
#define STAGE_LIMBS(name, index, v) MARK("// @stage " name " limbs %0 %1 %2 %3 %4" ::"r"(int(index)), LIMBS_IN(v))
#define STAGE_GAUSS(name, index, v) MARK("// @stage " name " gauss %0 %1 %2" ::"r"(int(index)), GAUSS_IN(v))

INLINE u32 lane_id() { return threadIdx.x % 32; }

// The shuffle tells ptxas that all lanes agree, so it keeps the value and all that follows from it in uniform registers.
INLINE u32 warp_id() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

// The kernels' parameters.
struct Batch {
    u64* data;
    u32 count;
    // Zero before and after each launch.
    u32* tickets;
    // Compute-only: 32 words for each transform.
    u64* checksums;

    // Each warp starts on a transform of its own. A small batch spreads over the blocks.
    INLINE u32 first(u32 warp) const { return warp * gridDim.x + blockIdx.x; }

    // Then it draws one ticket for each transform that it does, so the counter comes round to zero by itself.
    // The draw takes a while, so it is made early and read late.
    INLINE u32 draw() const { return lane_id() == 0 ? atomicInc(tickets, count - 1) : 0; }
    INLINE u32 next(u32 ticket) const { return __shfl_sync(ALL_LANES, ticket, 0) + gridDim.x * (blockDim.x / 32); }

    INLINE u64* transform(u32 index) const { return data + u64(index) * 1024; }

    // Element lane + 32 j, straight from global memory.
    INLINE u64 load(u32 index, int j) const {
        if constexpr (mode == Mode::ComputeOnly) return __ldca(data + lane_id() + 32 * j);
        return __ldcg(transform(index) + lane_id() + 32 * j);
    }
};

// Where a lane's 32 results go.
class Output {
    u64* at;
    u64 checksum = 0;

public:
    INLINE Output(const Batch& batch, u32 index)
        : at((mode == Mode::ComputeOnly ? batch.checksums + u64(index) * 32 : batch.transform(index)) + lane_id()) {}

    // Element lane + 32 k.
    INLINE void put(u32 k, u64 value) {
        if constexpr (mode == Mode::ComputeOnly) checksum ^= value;
        else at[32 * k] = value;
    }

    // Moves on by one: `put(k)` now means what `put(k + 1)` did.
    INLINE void advance() {
        if constexpr (mode != Mode::ComputeOnly) at += 32;
    }

    INLINE ~Output() {
        if constexpr (mode == Mode::ComputeOnly) *at = checksum;
    }
};
