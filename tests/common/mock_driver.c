/* A libcuda.so.1 with one card that computes nothing. Variables say what kind it is and what goes wrong:
 * MOCK_SM, MOCK_VERSION, MOCK_FREE, MOCK_JIT_ERROR, and MOCK_FAIL_AT, the number of the first call to fail. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

static int status(void) {
    static long calls;
    return ++calls >= setting("MOCK_FAIL_AT", 1000000000) ? 700 : 0;
}

#define NOTHING(name) int name() { return status(); }
#define HANDLE(name) int name(void **handle) { *handle = (void *)16; return status(); }
#define RELEASE(name) int name() { return 0; }

NOTHING(cuInit) NOTHING(cuFuncSetAttribute) NOTHING(cuLaunchKernelEx) NOTHING(cuGraphLaunch) NOTHING(cuGraphUpload)
NOTHING(cuStreamBeginCapture_v2) NOTHING(cuStreamEndCapture) NOTHING(cuStreamSynchronize)
NOTHING(cuEventRecord) NOTHING(cuEventSynchronize)
HANDLE(cuDevicePrimaryCtxRetain) HANDLE(cuModuleGetFunction) HANDLE(cuStreamCreateWithPriority) HANDLE(cuEventCreate)
HANDLE(cuGraphInstantiateWithFlags) HANDLE(cuCtxCreate_v2)
RELEASE(cuCtxSetCurrent) RELEASE(cuDevicePrimaryCtxRelease_v2) RELEASE(cuModuleUnload) RELEASE(cuStreamDestroy_v2)
RELEASE(cuEventDestroy_v2) RELEASE(cuGraphDestroy) RELEASE(cuGraphExecDestroy) RELEASE(cuCtxDestroy_v2)

int cuDriverGetVersion(int *version) { *version = setting("MOCK_VERSION", 12040); return status(); }
int cuDeviceGetCount(int *count) { *count = 1; return status(); }
int cuDeviceGet(int *device) { *device = 0; return status(); }
int cuDeviceGetName(char *name, int length) { snprintf(name, length, "Mock GPU"); return status(); }
int cuEventElapsedTime(float *milliseconds) { *milliseconds = 50; return status(); }
int cuMemGetInfo_v2(size_t *spare, size_t *all) { *spare = *all = setting("MOCK_FREE", 1L << 30); return status(); }
int cuMemAlloc_v2(void **memory, size_t bytes) { *memory = calloc(bytes, 1); return status(); }
int cuMemFree_v2(void *memory) { free(memory); return 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t bytes) { memcpy(to, from, bytes); return status(); }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes) { memcpy(to, from, bytes); return status(); }

int cuDeviceGetAttribute(int *value, int attribute) {
    long sm = setting("MOCK_SM", 89);
    *value = attribute == 75 ? sm / 10 : attribute == 76 ? sm % 10 : attribute == 97 ? 101376 : 60;
    return status();
}

int cuModuleLoadDataEx(void **module, const char *text, unsigned count, int *options, void **values) {
    int error = setting("MOCK_JIT_ERROR", 0);
    if (error && count == 2 && options[0] == 5 && options[1] == 6 && strstr(text, ".entry"))
        snprintf(values[0], (uintptr_t)values[1], "ptxas fatal: Unsupported .version 8.4");
    *module = (void *)16;
    return error ? error : status();
}

int cuGetErrorString(int code, const char **text) {
    *text = "the provided PTX was compiled with an unsupported toolchain";
    return code == 222 ? 0 : 1;
}
