/* A libcuda.so.1 with one card that computes nothing but the test of the carry flag. Variables say what kind it is and
 * what goes wrong: MOCK_SM, MOCK_VERSION, MOCK_FREE, MOCK_JIT_ERROR; MOCK_FAIL_AT, the number of the one call that
 * fails, and MOCK_STATUS, its status; MOCK_SPARE_CONTEXT, which leaves the pushes and pops of contexts out of that
 * count; MOCK_BORROW, which makes the flag a borrow, as the PTX manual has it; MOCK_TEST_ERROR, which only that test
 * meets; and MOCK_LAUNCH_ERROR, which the other launches meet. MOCK_LOG prints the attributes of kernels and launches.
 * Work takes 50 ms, and MOCK_LAUNCH_MS more for each launch. -DOLD_DRIVER leaves out tensor maps.
 *
 * It prints a line that starts with "mock:" for the call that fails, for any work that is queued after it, and at the
 * end for a leak. A download arrives only when a wait succeeds. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

static _Atomic long calls, launches, failed, resources, pushed;
/* The depth of this thread's stack of contexts. */
static _Thread_local int depth;

static int status_of(const char *name) {
    if (++calls != setting("MOCK_FAIL_AT", 0)) return 0;
    fprintf(stderr, "mock: %s fails\n", name);
    failed = 1;
    return setting("MOCK_STATUS", 700);
}

/* The status of a call that needs no context, of one that does, and of one that queues work. */
#define anywhere() status_of(__func__)
#define status() (depth ? anywhere() : 201)
#define queued() (failed && fprintf(stderr, "mock: %s comes after the failure\n", __func__), status())

__attribute__((destructor)) static void report(void) {
    if (resources || pushed) fprintf(stderr, "mock: leak of %ld resources and %ld contexts\n", resources, pushed);
}

static int made(int error, void **handle) {
    if (!error) *handle = (void *)16, resources++;
    return error;
}

#define NOTHING(name) int name() { return status(); }
#define HANDLE(name) int name(void **handle) { return made(status(), handle); }
#define RELEASE(name) int name() { resources--; return anywhere(); }

NOTHING(cuGraphUpload) NOTHING(cuStreamBeginCapture_v2) NOTHING(cuStreamWaitEvent)
NOTHING(cuCtxSynchronize)
HANDLE(cuGraphInstantiateWithFlags)
RELEASE(cuDevicePrimaryCtxRelease_v2) RELEASE(cuModuleUnload) RELEASE(cuStreamDestroy_v2)
RELEASE(cuGraphDestroy) RELEASE(cuGraphExecDestroy) RELEASE(cuCtxDestroy_v2)

int cuInit() { return anywhere(); }
int cuDriverGetVersion(int *version) { *version = setting("MOCK_VERSION", 12040); return anywhere(); }
int cuDeviceGetCount(int *count) { *count = 1; return anywhere(); }
int cuDeviceGet(int *device) { *device = 0; return anywhere(); }
int cuDeviceGetName(char *name, int length) { snprintf(name, length, "Mock GPU"); return anywhere(); }
int cuDevicePrimaryCtxRetain(void **context) { return made(anywhere(), context); }
int cuCtxCreate_v2(void **context) { return made(anywhere(), context) ?: (depth++, pushed++, 0); }
#define unless_spared() (setting("MOCK_SPARE_CONTEXT", 0) ? 0 : anywhere())
int cuCtxPushCurrent_v2() { return unless_spared() ?: (depth++, pushed++, 0); }
int cuCtxPopCurrent_v2() { depth--, pushed--; return unless_spared(); }
/* A stream that blocks the default stream is refused. */
int cuStreamCreateWithPriority(void **stream, unsigned flags) { return made(flags == 1 ? status() : 1, stream); }
int cuStreamEndCapture(void *stream, void **graph) { return made(status(), graph); }
int cuGraphLaunch() { return queued(); }
int cuEventQuery() { return status() ?: 600; }
int cuMemGetInfo_v2(size_t *spare, size_t *all) { *spare = *all = setting("MOCK_FREE", 1L << 30); return status(); }

static int allocated(int error, void **memory, size_t bytes) {
    if (!error) *memory = calloc(bytes, 1), resources++;
    return error;
}

int cuMemAlloc_v2(void **memory, size_t bytes) {
    return allocated(bytes > (size_t)setting("MOCK_FREE", 1L << 30) ? 2 : status(), memory, bytes);
}
/* An event holds the number of launches before it. */
int cuEventCreate(void **event) { return allocated(status(), event, sizeof(long)); }
int cuEventRecord(long *event) { *event = launches; return status(); }
int cuEventDestroy_v2(void *event) { free(event), resources--; return anywhere(); }
int cuEventElapsedTime(float *milliseconds, long *start, long *end) {
    *milliseconds = 50 + setting("MOCK_LAUNCH_MS", 0) * (*end - *start);
    return status();
}

int cuMemHostAlloc(void **memory, size_t bytes) { return allocated(status(), memory, bytes); }
int cuMemsetD8Async(void *to, char value, size_t bytes) { return queued() ?: (memset(to, value, bytes), 0); }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t bytes) { return queued() ?: (memcpy(to, from, bytes), 0); }
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t bytes) { return queued() ?: (memcpy(to, from, bytes), 0); }

/* The downloads that this thread has queued and not waited for. */
static _Thread_local struct download { struct download *next; void *to; size_t bytes; char data[]; } *downloads;

int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes) {
    int error = queued();
    if (error) return error;
    struct download *one = malloc(sizeof *one + bytes);
    one->next = downloads, one->to = to, one->bytes = bytes, downloads = one;
    memcpy(one->data, from, bytes);
    return 0;
}

/* A wait that fails leaves rubbish in place of the downloads. */
static int waited(int error) {
    for (struct download *one; (one = downloads); downloads = one->next, free(one))
        error ? memset(one->to, 0xEE, one->bytes) : memcpy(one->to, one->data, one->bytes);
    return error;
}

int cuStreamSynchronize() { return waited(status()); }
int cuEventSynchronize() { return waited(status()); }
int cuMemFree_v2(void *memory) { free(memory), resources--; return anywhere(); }
int cuMemFreeHost(void *memory) { waited(1), free(memory), resources--; return anywhere(); }

int cuDeviceGetAttribute(int *value, int attribute) {
    long sm = setting("MOCK_SM", 89);
    *value = attribute == 75 ? sm / 10 : attribute == 76 ? sm % 10 : attribute == 97 ? 101376 : attribute == 38 ? 1 << 20 : 60;
    return anywhere();
}

int cuModuleLoadDataEx(void **module, const char *text, unsigned count, int *options, void **values) {
    int error = setting("MOCK_JIT_ERROR", 0);
    if (error && count == 2 && options[0] == 5 && options[1] == 6 && strstr(text, ".entry"))
        snprintf(values[0], (uintptr_t)values[1], "ptxas fatal: Unsupported .version 8.4");
    return made(error ?: status(), module);
}

#define CARRY_TEST ((void *)32)

int cuModuleGetFunction(void **function, void *module, const char *name) {
    *function = strcmp(name, "carry_chains") ? (void *)16 : CARRY_TEST;
    return status();
}

/* The carry flag, and the instructions that use it. A function with _cc in its name sets the flag. */
static uint32_t flag;
static uint32_t addc(uint32_t a, uint32_t b) { return a + b + flag; }
static uint32_t addc_cc(uint32_t a, uint32_t b) { uint64_t sum = (uint64_t)a + b + flag; flag = sum >> 32; return sum; }
static uint32_t add_cc(uint32_t a, uint32_t b) { flag = 0; return addc_cc(a, b); }
static uint32_t no_borrow(void) { return !setting("MOCK_BORROW", 0); }
static uint32_t subc(uint32_t a, uint32_t b) { return a - b - (flag != no_borrow()); }
static uint32_t subc_cc(uint32_t a, uint32_t b) {
    int64_t difference = (int64_t)a - b - (flag != no_borrow());
    flag = (difference < 0) != no_borrow();
    return difference;
}
static uint32_t sub_cc(uint32_t a, uint32_t b) { flag = no_borrow(); return subc_cc(a, b); }

/* One thread of src/device/carries/chains.ptx. */
static void carry_chains(uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t *to) {
    uint32_t t;
    t = addc(add_cc(a, b), 0); addc_cc(c, b); to[0] = subc_cc(d, t); to[1] = subc(0, 0);
    t = addc(add_cc(c, d), 0); addc_cc(a, d); to[2] = subc_cc(b, t); to[3] = addc(c, 0);
    sub_cc(a, 0); to[4] = addc_cc(b, a); to[5] = addc(c, d);
    t = sub_cc(d, c); to[6] = addc_cc(a, c); to[7] = addc(b, t);
    t = subc(sub_cc(a, b), 0); subc_cc(c, b); to[8] = subc_cc(d, t); to[9] = addc(0xFFFFFFFF, 0);
}

#define LOG(...) (setting("MOCK_LOG", 0) && fprintf(stderr, __VA_ARGS__))

int cuFuncSetAttribute(void *function, int attribute, int value) {
    LOG("function attribute %d = %d\n", attribute, value);
    return status();
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { *blocks = 1; return status(); }

/* The variables of tests/kernels/host.ptx that the tests use. */
int cuModuleGetGlobal_v2(void **address, size_t *bytes, void *module, const char *name) {
    static char unused[768], counter[4] = {5};
    if (!strcmp(name, "unused")) *address = unused, *bytes = sizeof unused;
    else if (!strcmp(name, "counter")) *address = counter, *bytes = sizeof counter;
    else return 500;
    return status();
}

#ifndef OLD_DRIVER
/* The map of a tensor with two dimensions is a list of the arguments. */
int cuTensorMapEncodeTiled(uint64_t *map, int type, unsigned rank, uint64_t address, uint64_t *sizes, uint64_t *strides,
                           unsigned *box, unsigned *steps, int interleave, int swizzle, int promotion, int fill) {
    uint64_t words[16] = {address % 16, type, rank, sizes[0], sizes[1], strides[0], box[0], box[1], steps[0], steps[1],
                          interleave, swizzle, promotion, fill};
    memcpy(map, words, sizeof words);
    return (uintptr_t)map % 64 ? 1 : status();
}
#endif

struct attribute { int id; union { char bytes[64]; unsigned words[3]; void *pointer; } value; };
struct config { unsigned grid[3], block[3], shared; void *stream; struct attribute *attributes; unsigned count; };

int cuLaunchKernelEx(const struct config *config, void *function, uint32_t ***parameters) {
    for (const struct attribute *one = config->attributes; one < config->attributes + config->count; one++)
        LOG("launch attribute %d = %u %u %u\n", one->id, one->value.words[0], one->value.words[1], one->value.words[2]);
    launches++;
    if (function != CARRY_TEST) return setting("MOCK_LAUNCH_ERROR", 0) ?: queued();
    static int runs;
    if (++runs > 1) return 999; /* A process tests a card once. */
    for (unsigned thread = 0; thread < config->block[0]; thread++) {
        const uint32_t *from = *parameters[0] + 4 * thread;
        carry_chains(from[0], from[1], from[2], from[3], *parameters[1] + 10 * thread);
    }
    return setting("MOCK_TEST_ERROR", 0) ?: status();
}

int cuGetErrorString(int code, const char **text) {
    *text = "the provided PTX was compiled with an unsupported toolchain";
    return code == 222 ? 0 : 1;
}
