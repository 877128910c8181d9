// The chains of `gptx bench field --field bn254 --op mul`, with sppark's multiplication.

#include <cstdint>

#include <ff/alt_bn128.hpp>

// Must match `Products` in src/peer.rs.
struct Products {
    uint32_t dimension, steps, threads, unroll;
};

template <int Unroll> __global__ void chains(const fr_t *pairs, fr_t *results, Products job) {
#ifdef __CUDA_ARCH__
    const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= job.dimension * job.dimension) return;
    fr_t x = pairs[2 * (thread / job.dimension)], y = pairs[2 * (thread % job.dimension) + 1];
    x.to(), y.to();
#pragma unroll 1
    for (uint32_t done = 0; done < job.steps; done += Unroll) {
#pragma unroll
        for (int step = 0; step < Unroll; step += 2) x *= y, y *= x;
    }
    y.from();
    results[thread] = y;
#endif
}

// Runs and times one launch. Returns null on success, or else the text of the error.
extern "C" const char *peer_products(const fr_t *pairs, fr_t *results, const Products *job, float *milliseconds) {
    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end);
    const uint32_t blocks = (job->dimension * job->dimension + job->threads - 1) / job->threads;
    cudaEventRecord(start);
    (job->unroll == 2 ? chains<2> : chains<4>)<<<blocks, job->threads>>>(pairs, results, *job);
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    cudaEventElapsedTime(milliseconds, start, end);
    cudaEventDestroy(start), cudaEventDestroy(end);
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
