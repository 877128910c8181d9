// A kernel for each way in which blocks and asynchronous copies synchronise. With -DBROKEN, each lacks one step.
//
// Every kernel runs as 4 blocks of 64 threads. `in` and `out` have a word for each thread, and `state` starts as zeros.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
using u32 = unsigned;
using u64 = unsigned long long;

#ifdef BROKEN
#define NEEDED(...)
#else
#define NEEDED(...) __VA_ARGS__
#endif
#define KERNEL(name) extern "C" __global__ void name(const u32* in, u32* out, u32* state)
#define IN_PAIRS __cluster_dims__(2, 1, 1)

constexpr u32 THREADS = 64, BYTES = 4 * THREADS;

__device__ u32 me() { return blockIdx.x * THREADS + threadIdx.x; }
__device__ u32 shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The address of a shared variable in the other block of the pair.
__device__ u32 remote(const void* pointer) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(blockIdx.x % 2 ^ 1));
    return address;
}

struct Gate {
    u64 word;

    __device__ void init(u32 arrivals) {
        if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared(this)), "r"(arrivals) : "memory");
        asm volatile("fence.proxy.async;" ::: "memory");
    }
    __device__ void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(this)) : "memory"); }
    __device__ void expect(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(this)), "r"(bytes) : "memory");
    }
    __device__ void wait() {
        asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra AGAIN; }"
                     ::"r"(shared(this)) : "memory");
    }
};

KERNEL(grid_sync) {
    state[me()] = in[me()];
    NEEDED(cg::this_grid().sync());
    out[me()] = state[me() ^ THREADS];
}

KERNEL(spin_barrier) {
    u32* arrived = state + 4 * THREADS;
    state[me()] = in[me()];
    __syncthreads();
    if (threadIdx.x == 0) {
        NEEDED(__threadfence());
        atomicAdd(arrived, 1);
        while (atomicAdd(arrived, 0) < gridDim.x) {}
        __threadfence();
    }
    __syncthreads();
    out[me()] = state[me() ^ THREADS];
}

KERNEL(lock) {
    while (atomicCAS(state, 0, 1) != 0) {}
    NEEDED(__threadfence());
    state[1] += in[me()];
    __threadfence();
    atomicExch(state, 0);
    cg::this_grid().sync();
    out[me()] = state[1];
}

KERNEL(IN_PAIRS cluster_barrier) {
    __shared__ u32 tile[THREADS];
    cg::cluster_group pair = cg::this_cluster();
    pair.sync();
    tile[threadIdx.x] = in[me()];
    NEEDED(pair.sync());
    out[me()] = pair.map_shared_rank(tile, pair.block_rank() ^ 1)[threadIdx.x];
    pair.sync();
}

KERNEL(IN_PAIRS cluster_exit) {
    __shared__ u32 tile[THREADS];
    cg::cluster_group pair = cg::this_cluster();
    tile[threadIdx.x] = in[me()];
    pair.sync();
    // One block of each pair is slow, so that on a GPU too the other can be gone.
    if (pair.block_rank() == 1) __nanosleep(500000);
    out[me()] = pair.map_shared_rank(tile, pair.block_rank() ^ 1)[threadIdx.x];
    NEEDED(pair.sync());
}

KERNEL(IN_PAIRS remote_store) {
    __shared__ u32 tile[THREADS];
    __shared__ Gate gate;
    gate.init(1);
    cg::this_cluster().sync();
    if (threadIdx.x == 0) gate.expect(BYTES);
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
                 ::"r"(remote(tile + threadIdx.x)), "r"(in[me()]), "r"(remote(&gate)) : "memory");
    NEEDED(gate.wait());
    out[me()] = tile[threadIdx.x];
    gate.wait();
    cg::this_cluster().sync();
}

KERNEL(IN_PAIRS multicast) {
    __shared__ __align__(16) u32 tile[THREADS];
    __shared__ Gate gate;
    gate.init(1);
    cg::this_cluster().sync();
    if (threadIdx.x == 0) gate.expect(BYTES);
    if (me() % (2 * THREADS) == 0) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], 3;"
                     ::"r"(shared(tile)), "l"(in + me()), "n"(BYTES), "r"(shared(&gate)) : "memory");
    }
    NEEDED(gate.wait());
    out[me()] = tile[threadIdx.x];
    gate.wait();
    cg::this_cluster().sync();
}

KERNEL(bulk_store) {
    __shared__ __align__(16) u32 tile[THREADS];
    tile[threadIdx.x] = in[me() ^ 1];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
                     ::"l"(out + me()), "r"(shared(tile)), "n"(BYTES) : "memory");
        NEEDED(asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"));
    }
    __syncthreads();
    tile[threadIdx.x] = 0;
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

KERNEL(copy_then_arrive) {
    __shared__ u32 tile[THREADS];
    __shared__ Gate gate;
    gate.init(THREADS NEEDED(+ THREADS));
    __syncthreads();
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared(tile + threadIdx.x)), "l"(in + me()) : "memory");
    NEEDED(asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared(&gate)) : "memory"));
    gate.arrive();
    gate.wait();
    out[me()] = tile[threadIdx.x ^ 32];
    asm volatile("cp.async.wait_all;" ::: "memory");
}

KERNEL(load_matrix) {
    __shared__ __align__(16) u32 tile[THREADS];
    tile[threadIdx.x] = in[me()];
    NEEDED(__syncthreads());
    // Each warp loads the rows that the other has written.
    u32 row = shared(tile + (threadIdx.x / 32 ^ 1) * 32 + threadIdx.x % 8 * 4);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(out[me()]) : "r"(row) : "memory");
}

struct alignas(64) TensorMap {
    char bytes[128];
};

// The map describes `in` as 16 rows of 16 words, with boxes of 8 by 8. Each block loads one.
extern "C" __global__ void load_box(const __grid_constant__ TensorMap map, u32* out) {
    __shared__ __align__(128) u32 tile[THREADS];
    __shared__ Gate gate;
    gate.init(1);
    __syncthreads();
    if (threadIdx.x == 0) {
        gate.expect(BYTES);
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                     ::"r"(shared(tile)), "l"(&map), "r"(blockIdx.x % 2 * 8), "r"(blockIdx.x / 2 * 8), "r"(shared(&gate))
                     : "memory");
    }
    NEEDED(gate.wait());
    out[me()] = tile[threadIdx.x];
    gate.wait();
}
