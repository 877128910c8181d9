/* Defines the CUDA driver functions that this crate or cust calls, and forwards each to libcuda.so.1, loaded on first
 * use.
 *
 * This lets a program link without the CUDA toolkit and start without a driver, even if it uses cust itself. Every
 * parameter of these functions is an integer or a pointer, so the list below gives only each function's name and its
 * number of parameters. */

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#define FORWARDED(X) \
    X(cuArray3DCreate_v2, 2) X(cuArray3DGetDescriptor_v2, 2) X(cuArrayDestroy, 1) X(cuCtxCreate_v2, 3) \
    X(cuCtxDestroy_v2, 1) X(cuCtxGetApiVersion, 2) X(cuCtxGetCacheConfig, 1) X(cuCtxGetCurrent, 1) \
    X(cuCtxGetDevice, 1) X(cuCtxGetFlags, 1) X(cuCtxGetLimit, 2) X(cuCtxGetSharedMemConfig, 1) \
    X(cuCtxGetStreamPriorityRange, 2) X(cuCtxPopCurrent_v2, 1) X(cuCtxPushCurrent_v2, 1) X(cuCtxSetCacheConfig, 1) \
    X(cuCtxSetCurrent, 1) X(cuCtxSetLimit, 2) X(cuCtxSetSharedMemConfig, 1) X(cuCtxSynchronize, 0) \
    X(cuDestroyExternalMemory, 1) X(cuDeviceGet, 2) X(cuDeviceGetAttribute, 3) X(cuDeviceGetCount, 1) \
    X(cuDeviceGetName, 3) X(cuDevicePrimaryCtxRelease_v2, 1) X(cuDevicePrimaryCtxReset_v2, 1) \
    X(cuDevicePrimaryCtxRetain, 2) X(cuDevicePrimaryCtxSetFlags_v2, 2) X(cuDeviceTotalMem_v2, 2) \
    X(cuDriverGetVersion, 1) X(cuEventCreate, 2) X(cuEventDestroy_v2, 1) X(cuEventElapsedTime, 3) X(cuEventQuery, 1) \
    X(cuEventRecord, 2) X(cuEventSynchronize, 1) X(cuExternalMemoryGetMappedBuffer, 3) X(cuFuncGetAttribute, 3) \
    X(cuFuncSetAttribute, 3) X(cuFuncSetCacheConfig, 2) X(cuFuncSetSharedMemConfig, 2) X(cuGraphAddKernelNode, 5) \
    X(cuGraphCreate, 2) X(cuGraphDebugDotPrint, 3) X(cuGraphDestroy, 1) X(cuGraphExecDestroy, 1) \
    X(cuGraphGetEdges, 4) X(cuGraphGetNodes, 3) X(cuGraphInstantiateWithFlags, 3) X(cuGraphKernelNodeGetParams, 2) \
    X(cuGraphLaunch, 2) X(cuGraphNodeGetType, 2) X(cuGraphUpload, 2) X(cuImportExternalMemory, 2) X(cuInit, 1) \
    X(cuLaunchHostFunc, 3) X(cuLaunchKernel, 11) X(cuLaunchKernelEx, 4) X(cuLinkAddData_v2, 8) X(cuLinkComplete, 3) \
    X(cuLinkCreate_v2, 4) X(cuLinkDestroy, 1) X(cuMemAdvise, 4) X(cuMemAllocAsync, 3) X(cuMemAllocHost_v2, 2) \
    X(cuMemAllocManaged, 3) X(cuMemAlloc_v2, 2) X(cuMemFreeAsync, 2) X(cuMemFreeHost, 1) X(cuMemFree_v2, 1) \
    X(cuMemGetInfo_v2, 2) X(cuMemHostAlloc, 3) X(cuMemPrefetchAsync, 4) X(cuMemcpy2D_v2, 1) X(cuMemcpyAtoH_v2, 4) \
    X(cuMemcpyDtoDAsync_v2, 4) X(cuMemcpyDtoD_v2, 3) X(cuMemcpyDtoHAsync_v2, 4) X(cuMemcpyDtoH_v2, 3) \
    X(cuMemcpyHtoA_v2, 4) X(cuMemcpyHtoDAsync_v2, 4) X(cuMemcpyHtoD_v2, 3) X(cuMemsetD16Async, 4) \
    X(cuMemsetD16_v2, 3) X(cuMemsetD32Async, 4) X(cuMemsetD32_v2, 3) X(cuMemsetD8Async, 4) X(cuMemsetD8_v2, 3) \
    X(cuModuleGetFunction, 3) X(cuModuleGetGlobal_v2, 4) X(cuModuleLoad, 2) X(cuModuleLoadData, 2) \
    X(cuModuleLoadDataEx, 5) X(cuModuleUnload, 1) X(cuOccupancyAvailableDynamicSMemPerBlock, 4) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 4) X(cuOccupancyMaxPotentialBlockSize, 6) \
    X(cuStreamBeginCapture_v2, 2) X(cuStreamCreateWithPriority, 3) X(cuStreamDestroy_v2, 1) X(cuStreamEndCapture, 2) \
    X(cuStreamGetFlags, 2) X(cuStreamGetPriority, 2) X(cuStreamSynchronize, 1) X(cuStreamWaitEvent, 3) \
    X(cuSurfObjectCreate, 2) X(cuSurfObjectDestroy, 1) X(cuSurfObjectGetResourceDesc, 2) \
    X(cuTensorMapEncodeTiled, 12) X(cuTexObjectCreate, 4) X(cuTexObjectDestroy, 1) X(cuTexObjectGetResourceDesc, 2)

enum { SUCCESS = 0, NO_DEVICE = 100, NOT_SUPPORTED = 801 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static void *driver;
static char failure[512];
/* Why this thread's latest call was not forwarded, if the driver lacks the function. */
static _Thread_local const char *lacking;

#define POINTER(name, count) static void *real_##name;
FORWARDED(POINTER)
POINTER(cuGetErrorString, 2)

static void open_driver(void) {
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver) {
        snprintf(failure, sizeof failure, "%s", dlerror());
        return;
    }
#define LOOK_UP(name, count) real_##name = dlsym(driver, #name);
    FORWARDED(LOOK_UP)
    LOOK_UP(cuGetErrorString, 2)
}

/* Loads the driver on the first call. Returns null if it is loaded, and otherwise the reason why it is not. */
const char *gptx_driver_failure(void) {
    pthread_once(&once, open_driver);
    return driver ? NULL : failure;
}

#define EACH_0(prefix)
#define EACH_1(prefix) prefix a
#define EACH_2(prefix) EACH_1(prefix), prefix b
#define EACH_3(prefix) EACH_2(prefix), prefix c
#define EACH_4(prefix) EACH_3(prefix), prefix d
#define EACH_5(prefix) EACH_4(prefix), prefix e
#define EACH_6(prefix) EACH_5(prefix), prefix f
#define EACH_7(prefix) EACH_6(prefix), prefix g
#define EACH_8(prefix) EACH_7(prefix), prefix h
#define EACH_9(prefix) EACH_8(prefix), prefix i
#define EACH_10(prefix) EACH_9(prefix), prefix j
#define EACH_11(prefix) EACH_10(prefix), prefix k
#define EACH_12(prefix) EACH_11(prefix), prefix l

#define DEFINE(name, count)                                                                                \
    int name(EACH_##count(uintptr_t)) {                                                                    \
        if (gptx_driver_failure()) return NO_DEVICE;                                                       \
        lacking = real_##name ? NULL : "the driver has no function " #name ", so it must be updated";      \
        if (lacking) return NOT_SUPPORTED;                                                                 \
        return ((int (*)(EACH_##count(uintptr_t)))real_##name)(EACH_##count());                            \
    }
FORWARDED(DEFINE)

/* Always succeeds, even without a driver: cust panics if this call fails while it is printing an error. */
int cuGetErrorString(int code, const char **text) {
    if (code == NOT_SUPPORTED && lacking)
        *text = lacking;
    else if (gptx_driver_failure() || !real_cuGetErrorString ||
             ((int (*)(int, const char **))real_cuGetErrorString)(code, text) != SUCCESS)
        *text = "an error that the driver does not describe";
    return SUCCESS;
}
