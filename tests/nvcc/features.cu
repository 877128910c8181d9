// Ordinary CUDA C, to show that the emulator takes what nvcc makes of it. `.ci/foreign` compiles it in several ways,
// and holds each kernel's output to the digest that an H100 gave.
//
// Every kernel runs as 2 x 1 x 2 blocks of 16 x 2 x 2 threads, and each thread writes one word.

#include <assert.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;

#define KERNEL(name) extern "C" __global__ void name(u64* out)
#define CALLED __device__ __noinline__

__device__ u32 in_block() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
__device__ u32 in_grid() { return in_block() + 64 * (blockIdx.x + gridDim.x * blockIdx.z); }

__device__ u64 mix(u64 a, u64 b) {
    a = (a ^ b) * 0x9E3779B97F4A7C15ull + 1;
    return a ^ a >> 29;
}

template <typename T>
__device__ u64 operators(T a, T b) {
    const T divisor = b >> 1 | 2;
    u64 h = mix(T(u64(a) * u64(b)), T(a / divisor));
    h = mix(h, T(a % divisor) + u64(T(a / 7)));
    h = mix(h, T(a >> (b & 7)) ^ T(u64(a) << (b & 5)));
    return mix(h, a < b ? T(~a) : a == 3 ? b : T(a & b));
}

KERNEL(widths) {
    const u64 a = mix(in_grid(), 1), b = mix(a, 2);
    u64 h = operators<signed char>(a, b) + operators<unsigned char>(a, b) * 3 + operators<short>(a, b) * 5;
    h = mix(h, operators<unsigned short>(a, b) + operators<int>(a, b) * 3 + operators<u32>(a, b) * 5);
    h = mix(h, operators<s64>(a, b) + operators<u64>(a, b) * 3);
    const unsigned __int128 wide = (unsigned __int128)a * b + h;
    out[in_grid()] = mix(wide % 0xFFFFFFFF00000001ull, (__int128)wide / (s64)(a | 2) >> 3);
}

KERNEL(intrinsics) {
    const u64 x = mix(in_grid(), 3), y = mix(x, 4);
    const u32 a = x, b = y, c = y >> 32;
    u64 h = mix(__popcll(x) + 64 * __clz(a >> 9) + 4096 * __ffsll(y << 7), __brevll(x) ^ __brev(c));
    h = mix(h, __umul64hi(x, y) ^ __mul64hi(x, y) * 3 ^ __mulhi(a, b) ^ __umul24(a, c));
    h = mix(h, __byte_perm(a, b, c) + __funnelshift_l(a, b, c) + __funnelshift_rc(a, b, c & 63));
    h = mix(h, __sad(a, b, c) + __uhadd(a, b) + __rhadd(a, c) + __dp4a(a, b, c) + __fns(a, b & 31, int(c & 7) - 3));
    h = mix(h, __vadd2(a, b) + __vmaxu4(a, c) * 3 + __vabsdiffu4(a, b) * 5 + __vsadu4(b, c) + __vcmpgts2(a, b));
    h = mix(h, __vimax3_s32_relu(a, b, c) + __viaddmin_s16x2(a, b, c) * 3 + __vimin_s16x2_relu(a, c) * 5);
    out[in_grid()] = mix(h, llabs(s64(x) >> 1) + min(int(a), int(b)) + max(x, y));
}

struct Record {
    char tag;
    short halves[3];
    u64 words[4];
};

CALLED Record turned(Record record, int place, bool flip) {
    record.words[place & 3] += record.halves[place % 3] * record.tag;
    if (flip) record.tag = ~record.tag;
    return record;
}

CALLED void bump(u64* where, signed char by) { *where += by; }

CALLED u64 fibonacci(u32 n) {
    u64 parts[2];
    if (n < 2) return n;
    for (u32 i = 0; i < 2; i++) bump(&(parts[i] = fibonacci(n - 1 - i)), 0);
    return parts[n & 1] + parts[~n & 1];
}

CALLED u32 odd_steps(u32 n);
CALLED u32 even_steps(u32 n) { return n & 1 ? odd_steps(n) : n * 3 ^ even_steps(n / 2); }
CALLED u32 odd_steps(u32 n) { return n < 8 ? 1 : n + even_steps(n - 5) * 7; }

KERNEL(calls) {
    __shared__ u64 cells[64];
    const u32 i = in_grid();
    Record record = {char(i), {short(i * 300), 2, -3}, {i, 5, mix(i, 5), 7}};
    record = turned(turned(record, i, i & 4), i / 3, true);
    u64 own = record.words[i % 4] + record.tag;
    cells[in_block()] = out[i] = own;
    bump(i % 3 == 0 ? &own : i % 3 == 1 ? cells + in_block() : out + i, i);
    assert(__isShared(cells) && __isGlobal(out) && !__isLocal(out));
    out[i] = mix(own + 3 * cells[in_block()] + 5 * out[i], fibonacci(i % 9) + even_steps(i + 1));
}

CALLED u64 doubled(u64 x) { return 2 * x; }
CALLED u64 squared(u64 x) { return x * x; }
CALLED u64 negated(u64 x) { return -x; }

struct Shape {
    __device__ virtual u32 area(u32 side) const { return side * side; }
};
struct Triangle : Shape {
    __device__ u32 area(u32 side) const override { return side * side / 2; }
};

__device__ u64 (*table[3])(u64) = {doubled, squared, negated};
__device__ u32 primes[5] = {2, 3, 5, 7, 11};
__device__ u32* middle = primes + 2;
__constant__ short weights[2][3] = {{1, -2, 3}, {-4}};
__constant__ const short* second_row = weights[1];

KERNEL(pointers) {
    const u32 i = in_grid();
    const Shape square;
    const Triangle triangle;
    const Shape* volatile shape = i & 8 ? &square : &triangle;
    out[i] = table[i % 3](i + middle[int(i % 5) - 2]) + shape->area(i) + weights[i & 1][i % 3] * second_row[0];
}

KERNEL(branches) {
    u64 h = in_grid();
    unsigned char seen[40] = {};
    for (u32 turn = 0; turn < 20 + in_block() % 7; turn++) {
        switch (h % 13) {
            case 0: h = mix(h, 1); break;
            case 1: h += turn * 77;
            case 2: h = h * h + 3; break;
            case 3: seen[turn]++; h++; continue;
            case 4: h = h >> 3 | h << 61; break;
            case 5: h ^= seen[h % 40] + 6; break;
            case 6: h = __popcll(h) + turn; break;
            case 7: h = ~h; break;
            case 8: h = h / (turn + 1) + 1; break;
            case 9: if (turn > 17) goto done;
            default: h += 0x123456789;
        }
        seen[h % 40] += 2;
    }
done:
    out[in_grid()] = h + seen[3];
}

KERNEL(warps) {
    const u32 a = mix(in_grid(), 6), all = ~0u;
    const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int same;
    u64 h = mix(__shfl_xor_sync(all, mix(a, 7), 5), __shfl_up_sync(all, a, 3, 16) + __ballot_sync(all, a & 1));
    h = mix(h, __match_any_sync(all, a & 3) + __match_all_sync(all, u64(blockIdx.x) << 40, &same));
    h = mix(h, __reduce_add_sync(all, a) + __reduce_min_sync(all, int(a)) + __reduce_xor_sync(all, a) + same);
    h = mix(h, cg::reduce(tile, h, cg::plus<u64>()) + tile.any(a % 9 == 0));
    out[in_grid()] = mix(h, __syncthreads_count(a & 2) + 100 * __syncthreads_or(a % 50 == 0));
}

__device__ u32 finished;

KERNEL(sharing) {
    __shared__ uint4 tile[64];
    __shared__ u32 bins[8];
    __shared__ unsigned short lock_free;
    __shared__ bool last;
    const u32 t = in_block(), i = in_grid();
    if (t < 8) bins[t] = 0;
    if (t == 0) lock_free = 0;
    out[i] = mix(i, 8);
    __syncthreads();
    atomicAdd(bins + t % 8, i);
    for (unsigned short old = 0, found; (found = atomicCAS(&lock_free, old, old + t)) != old;) old = found;
    __pipeline_memcpy_async(tile + t, out + (i & ~1), 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    const uint4 other = tile[63 - t];
    out[i] = mix(other.x + other.w, bins[t / 8] + lock_free);

    // The last block to finish reads what all have written.
    __threadfence();
    __syncthreads();
    if (t == 0) last = atomicInc(&finished, 3) == 3;
    __syncthreads();
    if (!last) return;
    __threadfence();
    out[t] += out[t + 64] ^ out[t + 128] ^ out[t + 192];
}
