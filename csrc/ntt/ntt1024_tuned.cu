// The tuned NTT-1024.
//
// A warp does one transform as 32 x 32, and nothing is normalized until the end. Lane j2 transforms the column
// x[32 j1 + j2], and the limbs are transposed as they are. Lane k1 multiplies its row by w^(j2 k1) into the Gaussian
// form, in which the next NTT-4 needs no carries to be moved and the shifts are part of cutting limbs again.
//
// On sm_90 a block is 12 warps and 214 KB. Elsewhere it is 8 warps, which transpose two limbs at a time in 84 KB.

#include "ntt32.cuh"
#include "prefetch.cuh"

constexpr bool HOPPER = __CUDA_ARCH_LIST__ >= 900;
constexpr int WARPS = HOPPER ? 12 : 8;

// What crosses shared memory at once: all of an element, or half.
#if __CUDA_ARCH__ >= 900
using Piece = int4;
#else
using Piece = int2;
#endif

// 16 bytes of padding put the rows' starts in different banks.
struct alignas(16) Row {
    Piece pieces[32];
    int4 padding;
};

// A warp's memory. Between one transpose and the next, it takes the next transform.
union Buffer {
    Row rows[32];
    u64 input[1024];
};

struct Shared {
    // w^(j2 k1), as [j2][k1].
    Twiddle twiddles[32 * 32];
    Buffer buffers[WARPS];
    u64 barriers[WARPS];
};
extern __shared__ __align__(128) char shared_bytes[];

// The transpose: each lane puts its column, and then gets its row.
class Transpose {
    Row* rows;
    Limbs held[32];

public:
    INLINE explicit Transpose(Buffer& buffer) : rows(buffer.rows) {}

#if __CUDA_ARCH__ >= 900
    INLINE void put(int k1, Limbs x) { rows[k1].pieces[lane_id()] = {x.x0, x.x1, x.x2, x.x3}; }
    INLINE void turn() { __syncwarp(); }
    INLINE Limbs get(int j2) const {
        const int4 x = rows[lane_id()].pieces[j2];
        return {x.x, x.y, x.z, x.w};
    }
#else
    INLINE void put(int k1, Limbs x) {
        rows[k1].pieces[lane_id()] = {x.x0, x.x1};
        held[k1] = x;
    }
    INLINE void turn() {
        __syncwarp();
        unroll<32>([&](auto j2) { held[j2].x0 = read(j2).x, held[j2].x1 = read(j2).y; });
        __syncwarp();
        unroll<32>([&](auto k1) { rows[k1].pieces[lane_id()] = {held[k1].x2, held[k1].x3}; });
        __syncwarp();
    }
    INLINE Limbs get(int j2) const { return {held[j2].x0, held[j2].x1, read(j2).x, read(j2).y}; }

private:
    // Pieces are read in pairs: rows this far apart collide in the banks when read 8 bytes at a time.
    INLINE int2 read(int j2) const {
        const int4 pair = reinterpret_cast<const int4*>(rows[lane_id()].pieces)[j2 / 2];
        return j2 % 2 == 0 ? int2{pair.x, pair.y} : int2{pair.z, pair.w};
    }
#endif
};

// The first NTT-32, into the transpose.
INLINE void transform_column(const u64 (&word)[32], Transpose& transpose) {
    Limbs x[32];
    unroll<32>([&](auto j1) { x[j1] = split(word[j1]); });
    ntt32<1>(x, [&](auto k1, Limbs value) {
        // Output 0 is a plain sum, with limbs up to 2^29. Adding this form of zero centres them, so that the Gaussian
        // NTT-4 has room whatever the twiddles are.
        if constexpr (k1 == 0) value = value + Limbs{-(1 << 28), 16 - (1 << 28), 16, 0};
        transpose.put(k1, value);
    });
}

// The twiddles, and the eight NTT-4 of the second NTT-32.
INLINE void twiddle_row(const Transpose& transpose, const Twiddle* twiddles, Gauss (&y)[32]) {
    const auto times_twiddle = [&](int j, Gauss addend) {
        const Limbs x = transpose.get(j);
        STAGE_LIMBS("transpose", j, x);
        const Gauss result = twiddle(x, twiddles[32 * j], addend);
        STAGE_GAUSS("twiddle", j, result);
        return result;
    };
    unroll<8>([&](auto j) {
        // A multiplication adds for free, so the first butterflies get their sums from it, and a - c = 2a - (a + c).
        const Gauss a = times_twiddle(j, {0, 0}), even = times_twiddle(j + 16, a), a_less_c = (a - even) + a;
        const Gauss b = times_twiddle(j + 8, {0, 0}), odd = times_twiddle(j + 24, b), b_less_d = (b - odd) + b;
        y[j] = even + odd;
        y[j + 8] = gauss_add<1>(a_less_c, b_less_d);
        y[j + 16] = even - odd;
        y[j + 24] = gauss_add<3>(a_less_c, b_less_d);
    });
    unroll<32>([&](auto index) { STAGE_GAUSS("ntt4-2", index, y[index]); });
}

template <int Group>
INLINE void cut_group(const Gauss (&y)[32], Limbs (&x)[8]) {
    unroll<8>([&](auto j) {
        x[j] = cut<Group * j>(y[8 * Group + j]);
        STAGE_LIMBS("shift-2", 8 * Group + j, x[j]);
    });
}

// The shifts and the four NTT-8 of the second NTT-32. It stays a loop so that the kernel fits the 32 KB of
// instruction cache; only the cuts differ from one turn to the next.
INLINE void finish_row(const Gauss (&y)[32], Output<32>& output) {
    Limbs x[8];
    cut_group<0>(y, x);
#pragma unroll 1
    for (u32 group = 0;; group++) {
        // This hides the count from nvcc, which would copy the body for each case.
        asm volatile("" : "+r"(group));
        ntt8(x, [&](auto k, Limbs value) {
            STAGE_LIMBS("ntt8-2", group + 4 * k, value);
            const u64 canonical = normalize(value);
            STAGE_WORD("normalize", "canonical", group + 4 * k, canonical);
            output.put(4 * k, canonical);
        });
        output.advance();
        if (group == 0) cut_group<1>(y, x);
        else if (group == 1) cut_group<2>(y, x);
        else if (group == 2) cut_group<3>(y, x);
        else break;
    }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
ntt1024_tuned(u64* data, u32 count, const Twiddle* twiddles, u32* tickets, u64* excerpts) {
    const Batch batch{data, count, tickets, excerpts};
    const u32 lane = lane_id(), warp = warp_id();
    Shared& shared = *reinterpret_cast<Shared*>(shared_bytes);
    Buffer& buffer = shared.buffers[warp];

    // It loads its table while this one ends.
    allow_next_launch();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < 32 * 32; i += 32 * WARPS) copy_16(shared.twiddles + i, twiddles + i);
    commit_copies();
    Prefetch prefetch(shared.barriers + warp);
    await_last_launch();

    constexpr bool fetches = mode != Mode::ComputeOnly;
    Queue queue(batch, warp);
    if (fetches && queue.current < count) prefetch.start(buffer.input, batch.transform(queue.current));
    // The table must have landed, and the first transform need not have.
    commit_copies();
    await_earlier_copies();
    __syncthreads();

    // Compute-only takes the first half of the table for its input.
    const u64* const input = fetches ? buffer.input : reinterpret_cast<const u64*>(shared.twiddles);
#pragma unroll 1
    for (; queue.current < count; queue.advance()) {
        const u32 index = queue.current;
        MARK_ITEM(index);
        queue.draw();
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
            // Each word goes twice, to fill the 16 bytes of the limbs.
            unroll<32>([&](auto k1) {
                const int low = word[k1], high = word[k1] >> 32;
                transpose.put(k1, {low, high, low, high});
            });
            transpose.turn();
            unroll<32>([&](auto j2) {
                const Limbs x = transpose.get(j2);
                word[j2] = u32(x.x0 & x.x2) | u64(x.x1 & x.x3) << 32;
            });
        } else {
            transform_column(word, transpose);
            transpose.turn();
            twiddle_row(transpose, shared.twiddles + lane, y);
        }

        __syncwarp();
        if (fetches && queue.next < count) prefetch.start(buffer.input, batch.transform(queue.next));

        Output<32> output(batch, index, buffer.input + lane);
        if constexpr (mode == Mode::DataOnly) unroll<32>([&](auto k2) { output.put(k2, word[k2]); });
        else finish_row(y, output);
    }
}
