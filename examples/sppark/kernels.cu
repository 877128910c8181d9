// sppark's Goldilocks NTT kernels, straight from its headers. The host code in ntt.cuh instantiates every template that
// the job files beside this one launch. Give gptx the folder of the headers: -I .../sppark-0.1.16/sppark

#define FEATURE_GOLDILOCKS

#include <ff/goldilocks.hpp>
#include <ntt/ntt.cuh>
