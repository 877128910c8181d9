// What the NTT-1024 kernels share: their modes, their marks, and the queue from which warps take transforms.
#pragma once

#include "../unroll.cuh"

// One source gives three kernels. Each leaves a result that the host checks, so none can be optimised away.
enum class Mode {
    Full,
    // All the arithmetic, always on one input that stays in the multiprocessor. Only 32 words of each result go to global memory.
    ComputeOnly,
    // All the loads and stores, global and shared, with no arithmetic. It transposes each 32 x 32 block.
    DataOnly,
};
constexpr Mode mode = Mode::MODE;

#define MARKED (mode == Mode::Full)
#include "../marks.cuh"

constexpr u32 ALL_LANES = 0xFFFFFFFF;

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
    u64* excerpts;

    INLINE u64* transform(u32 index) const { return data + u64(index) * 1024; }
};

// Which transforms a warp does.
//
// A batch of up to four for each warp is dealt out in turn. It may fit L2, and then each transform stays near the
// multiprocessor that had it in the last launch. In a larger batch only the first two are, and the rest go to whichever
// warps are ready, since the multiprocessors get unequal shares of DRAM's bandwidth.
class Queue {
    const Batch& batch;
    u32 ticket;

    INLINE static u32 all_warps() { return gridDim.x * (blockDim.x / 32); }
    INLINE bool dealt() const { return batch.count <= 4 * all_warps(); }

public:
    u32 current, next;

    INLINE Queue(const Batch& batch, u32 warp)
        : batch(batch), current(warp * gridDim.x + blockIdx.x), next(current + all_warps()) {}

    // One ticket is drawn for each transform that is done, so the counter comes round to zero by itself.
    // A draw takes a while, so it is for the transform after the next.
    INLINE void draw() { ticket = !dealt() && lane_id() == 0 ? atomicInc(batch.tickets, batch.count - 1) : 0; }

    INLINE void advance() {
        current = next;
        next = dealt() ? next + all_warps() : 2 * all_warps() + __shfl_sync(ALL_LANES, ticket, 0);
    }
};

// Where a lane's 32 results go: element k is the transform's lane + 32 k.
//
// Compute-only writes them to shared memory, at scratch[k * Stride], so that its instructions are the full kernel's.
// It then stores just one of them, a different one for each transform.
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

    // Moves on by one: `put(k)` now means what `put(k + 1)` did.
    INLINE void advance() { at += to_scratch ? Stride : 32; }

    INLINE ~Output() {
        if constexpr (to_scratch) *excerpt = *chosen;
    }
};
