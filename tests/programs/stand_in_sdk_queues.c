// The part of the stand-in SDK that sits on HSA. It treats queues, packets and signals as rocprofiler-sdk 1.0 does.
//
//   STAND_IN_TIMES=PREFIX   acts as PyTorch's Kineto too, and writes each kernel that it timed to PREFIX.<pid>,
//                           in the form of the emulator's log
//   STAND_IN_IDLE=N         that tool starts late: the first N kernels pass through untouched
//   STAND_IN_STREAMS=FILES  what a thread trace yields, with one file for each engine
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "mini_hsa.h"
#include "stand_in_tools.h"

// Places in HSA's core table, and in AMD's.
enum { ITERATE_AGENTS = 5, QUEUE_CREATE = 7, QUEUE_DESTROY = 9, ADD_WRITE_INDEX = 21, SIGNAL_DESTROY = 38,
       SIGNAL_STORE = 42, SIGNAL_WAIT = 44, EXECUTABLE_FREEZE = 86, SYMBOL_INFO = 93, ITERATE_SYMBOLS, CORE_ENTRIES };
enum { ENABLE_PROFILING = 2, DISPATCH_TIME = 4, ASYNC_HANDLER = 7, SIGNAL_CREATE = 33, INTERCEPT_CREATE = 37,
       INTERCEPT_REGISTER, AMD_ENTRIES };
enum { SYMBOL_KIND, SYMBOL_NAME_LENGTH, SYMBOL_NAME, SYMBOL_KERNEL_OBJECT = 22, KIND_KERNEL = 1 };
enum { EQUAL = 0, WAITS_FOR_EARLIER = 1 << 8, VENDOR_PM4 = 1, MAX_KERNELS = 4096, MAX_WAITING = 16 };

struct table { uint32_t version[4]; void* entries[]; };
struct tables { uint32_t version[4]; struct table *core, *amd; };

// The SDK calls HSA through copies of the tables, so it does not meet tools that come later.
static void *core[CORE_ENTRIES], *amd[AMD_ENTRIES];
#define CORE(place, ...) ((int (*)())core[place])(__VA_ARGS__)
#define AMD(place, ...) ((int (*)())amd[place])(__VA_ARGS__)

static handle agents[16];
static int times_file = -1;
static atomic_long idle_kernels, unfinished;
static pid_t owner;

// A kernel's id is its place here.
static struct { uint64_t object; char* symbol; } kernels[MAX_KERNELS];
static atomic_int kernel_count = 1;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

struct launch {
    int gpu, kernel;
    struct packet packet;
    // Falls when the packets after a traced kernel are done.
    handle trace_done;
    uint64_t user_data;
};

static handle new_signal(void) {
    handle signal;
    HSA(AMD(SIGNAL_CREATE, 1L, 0, NULL, 0L, &signal));
    return signal;
}

static bool complete(int64_t value, struct launch* launch) {
    const struct packet* packet = &launch->packet;
    const char* symbol = kernels[launch->kernel].symbol ?: ".kd";
    uint64_t times[2];
    HSA(AMD(DISPATCH_TIME, agents[launch->gpu + 1], packet->completion, times));
    if (times_file >= 0)
        dprintf(times_file, "%d\t%.*s\t%u,%u,%u\t%u,%u,%u\t%lu\n", launch->gpu, (int)strlen(symbol) - 3, symbol,
                packet->grid[0], packet->grid[1], packet->grid[2], packet->workgroup[0], packet->workgroup[1],
                packet->workgroup[2], times[1] - times[0]);
    if (launch->trace_done) {
        stand_in_deliver(getenv("STAND_IN_STREAMS"), launch->user_data);
        CORE(SIGNAL_STORE, launch->trace_done, -1L);
        CORE(SIGNAL_DESTROY, launch->trace_done);
    }
    CORE(SIGNAL_DESTROY, packet->completion);
    free(launch);
    unfinished--;
    return false;
}

static struct packet barrier(handle after, handle completion) {
    struct packet packet = {BARRIER_AND | WAITS_FOR_EARLIER, .completion = completion};
    memcpy((char*)&packet + 8, &after, sizeof after);
    return packet;
}

// Stands for the commands that start or stop a trace.
static struct packet commands(handle completion) {
    return (struct packet){VENDOR, VENDOR_PM4, .completion = completion};
}

// Writes at most five packets in place of a kernel, and returns their end.
static struct packet* instrument(int gpu, struct packet kernel, struct packet* out) {
    struct launch* launch = calloc(1, sizeof *launch);
    *launch = (struct launch){gpu, kernel_count - 1, kernel};
    while (launch->kernel && kernels[launch->kernel].object != kernel.kernel) launch->kernel--;
    if (unfinished++ >= MAX_WAITING) usleep(1);

    bool is_traced = stand_in_wants_trace(launch->kernel, &launch->user_data);
    if (is_traced) *out++ = commands(0), launch->packet.header |= WAITS_FOR_EARLIER;
    launch->packet.completion = new_signal();
    *out++ = launch->packet;
    if (kernel.completion) *out++ = barrier(0, kernel.completion);
    if (is_traced) {
        launch->trace_done = new_signal();
        *out++ = commands(launch->trace_done);
        *out++ = barrier(launch->trace_done, launch->trace_done);
    } else {
        CORE(SIGNAL_STORE, launch->packet.completion, 0L);
    }
    HSA(AMD(ASYNC_HANDLER, launch->trace_done ?: launch->packet.completion, EQUAL, -1L, complete, launch));
    return out;
}

static void intercept(const struct packet* packets, uint64_t count, uint64_t first_index, intptr_t gpu,
                      void (*submit)(const struct packet*, uint64_t)) {
    struct packet *rewritten = calloc(5 * count, sizeof *packets), *end = rewritten;
    for (const struct packet* packet = packets; packet < packets + count; packet++) {
        if ((uint8_t)packet->header == KERNEL && idle_kernels-- <= 0)
            end = instrument(gpu, *packet, end);
        else
            *end++ = *packet;
    }
    submit(rewritten, end - rewritten);
    free(rewritten);
}

// For thread trace, a packet goes through a new queue before the SDK intercepts it. ROCr opens the
// library that builds this packet by its name without a version.
static void prepare_for_tracing(struct queue* queue) {
    if (!dlopen("libhsa-amd-aqlprofile64.so", RTLD_LAZY)) abort();
    handle done = new_signal();
    uint64_t index = ((uint64_t (*)())core[ADD_WRITE_INDEX])(queue, 1L);
    queue->ring[index % queue->size] = commands(done);
    CORE(SIGNAL_STORE, queue->doorbell, index);
    while (CORE(SIGNAL_WAIT, done, EQUAL, 0L, UINT64_MAX, 0)) continue;
    CORE(SIGNAL_DESTROY, done);
}

static int create_queue(handle agent, uint32_t size, uint32_t type, void* on_error, void* data, uint32_t scratch,
                        uint32_t lds, struct queue** queue) {
    intptr_t gpu = 0;
    while (agents[gpu + 1] != agent) gpu++;
    HSA(AMD(INTERCEPT_CREATE, agent, size, type, on_error, data, scratch, lds, queue));
    HSA(AMD(ENABLE_PROFILING, *queue, 1));
    if (stand_in_has_thread_trace()) prepare_for_tracing(*queue);
    return AMD(INTERCEPT_REGISTER, *queue, intercept, gpu);
}

static void wait_for_kernels(void) {
    while (unfinished && getpid() == owner) usleep(100);
}

// The SDK never gives a queue back to HSA.
static int destroy_queue(struct queue* queue) { return 0; }

static int add_kernel(handle executable, handle symbol, void* unused) {
    uint32_t kind, length;
    HSA(CORE(SYMBOL_INFO, symbol, SYMBOL_KIND, &kind));
    if (kind != KIND_KERNEL) return 0;
    int id = kernel_count;
    if (id == MAX_KERNELS) abort();
    HSA(CORE(SYMBOL_INFO, symbol, SYMBOL_NAME_LENGTH, &length));
    HSA(CORE(SYMBOL_INFO, symbol, SYMBOL_NAME, kernels[id].symbol = calloc(length + 1, 1)));
    HSA(CORE(SYMBOL_INFO, symbol, SYMBOL_KERNEL_OBJECT, &kernels[id].object));
    stand_in_name_kernel(id, kernels[id].symbol);
    kernel_count++;
    return 0;
}

static int freeze(handle executable, const char* options) {
    pthread_mutex_lock(&loading);
    int status = CORE(EXECUTABLE_FREEZE, executable, options) ?: CORE(ITERATE_SYMBOLS, executable, add_kernel, NULL);
    pthread_mutex_unlock(&loading);
    return status;
}

int rocprofiler_set_api_table(const char* name, uint64_t version, uint64_t instance, struct tables** tables,
                              uint64_t count) {
    if (strcmp(name, "hsa")) return 0;
    setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0", 0);
    stand_in_start_tools();
    owner = getpid();
    atexit(wait_for_kernels);
    idle_kernels = atol(getenv("STAND_IN_IDLE") ?: "0");
    if (getenv("STAND_IN_TIMES")) {
        char path[4096];
        snprintf(path, sizeof path, "%s.%d", getenv("STAND_IN_TIMES"), owner);
        times_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    }
    void** entries = (*tables)->core->entries;
    memcpy(core, entries, sizeof core);
    memcpy(amd, (*tables)->amd->entries, sizeof amd);
    HSA(CORE(ITERATE_AGENTS, append, agents));
    entries[QUEUE_CREATE] = create_queue, entries[QUEUE_DESTROY] = destroy_queue, entries[EXECUTABLE_FREEZE] = freeze;
    return 0;
}
