// Kernels that need what the emulator lacks, beside some that do not. With -DLIBRARY, this is a second module instead.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void

// Both modules have these two: one is weak, and the other is private to each.
template <int N>
__device__ __noinline__ unsigned times(unsigned x) { return N * x; }
static __device__ volatile unsigned own = 3;

#ifdef LIBRARY

__constant__ unsigned table[2] = {10, 20};
__device__ unsigned elsewhere(unsigned x) {
    own = 100;
    return times<2>(x) + own;
}

#else

extern __constant__ unsigned table[2];
extern __device__ unsigned elsewhere(unsigned);
__managed__ unsigned status = 5;

__device__ unsigned target = 6;
struct __attribute__((packed)) Packed {
    char tag;
    unsigned* pointer;
};
__device__ Packed packed = {1, &target};

struct Shape {
    __device__ virtual unsigned whole(unsigned x) { return x + 7; }
    __device__ virtual unsigned halved(unsigned x) { return __half2uint_rz(__uint2half_rn(x) * __uint2half_rn(x)); }
};

KERNEL managed(unsigned* out) { *out = status + *packed.pointer; }
KERNEL linked(unsigned* out) {
    unsigned result = elsewhere(table[1]);
    *out = result + times<2>(own);
}
KERNEL dispatch(unsigned* out) {
    Shape shape;
    Shape* volatile pointer = &shape;
    *out = pointer->whole(1);
}

KERNEL halves(__half2* out) { out[0] = __hadd2(out[0], out[1]); }
KERNEL sampled(int* out) { *out = tex1Dfetch<int>(*out, 0); }
KERNEL heap(void** out) { *out = malloc(8); }
KERNEL parent(unsigned* out) { managed<<<1, 1>>>(out); }
KERNEL fragments(float* out) {
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum;
    load_matrix_sync(sum, out, 16, nvcuda::wmma::mem_row_major);
    store_matrix_sync(out, sum, 16, nvcuda::wmma::mem_col_major);
}

#endif
