// hip_scenes SCENE [COUNT]: small programs that device tracing has to get right. Each function says what it does.
#include <dlfcn.h>
#include <initializer_list>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "hip_test.h"
#include "roctx.h"

extern "C" {
hipError_t hipDeviceGetDefaultMemPool(void**, int);
hipError_t hipMemPoolGetAttribute(void*, int, void*);
hipError_t hipMemcpyWithStream(void*, const void*, size_t, hipMemcpyKind, hipStream_t);
hipError_t hipExtGetLastError();
hipError_t hipGraphExecUpdate(hipGraphExec_t, hipGraph_t, hipGraphNode_t*, int*);
}

template <int N> __global__ void node() {}
__global__ void planted(uint64_t) {}

static int count;
static hipStream_t stream, side;
static char *device, *pinned, pageable[1 << 20];

struct Range {
  Range(const char* name) { roctxRangePushA(name); }
  ~Range() { roctxRangePop(); }
};

template <class Calls> static hipGraph_t capture(Calls calls) {
  hipGraph_t graph;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  calls();
  HIP(hipStreamEndCapture(stream, &graph));
  return graph;
}

template <class Calls> static hipGraphExec_t instantiate(Calls calls) {
  hipGraphExec_t executable;
  HIP(hipGraphInstantiate(&executable, capture(calls), nullptr, nullptr, 0));
  return executable;
}

static void replay(hipGraphExec_t executable) {
  for (int i = 0; i < count; i++) {
    Range step("step");
    HIP(hipGraphLaunch(executable, stream));
    HIP(hipStreamSynchronize(stream));
  }
}

static void make_wait(hipStream_t waiter, hipStream_t other) {
  hipEvent_t event;
  HIP(hipEventCreate(&event)); HIP(hipEventRecord(event, other)); HIP(hipStreamWaitEvent(waiter, event));
}

// One kernel twice, captured in a range each, and one more outside both.
static void layers() {
  replay(instantiate([] {
    { Range layer("attention"); planted<<<dim3(4, 3, 2), dim3(8, 4, 2), 96, stream>>>(30000); }
    { Range layer("feed forward"); planted<<<1, 64, 0, stream>>>(50000); }
    node<0><<<1, 64, 0, stream>>>();
  }));
}

// The nodes are captured in the order of their numbers. Both branches end in the same kernel.
static void branches() {
  replay(instantiate([] {
    node<0><<<1, 64, 0, stream>>>();
    make_wait(side, stream);
    node<1><<<1, 64, 0, side>>>(), node<2><<<1, 64, 0, stream>>>();
    node<3><<<1, 64, 0, side>>>(), node<4><<<1, 64, 0, stream>>>();
    {
      Range experts("experts");
      { Range expert("left"); planted<<<1, 64, 0, stream>>>(10000); }
      { Range expert("right"); planted<<<1, 64, 0, side>>>(20000); }
    }
    make_wait(stream, side);
    node<7><<<1, 64, 0, stream>>>();
  }));
}

static void transfers_in_a_graph() {
  replay(instantiate([] {
    HIP(hipMemsetAsync(device, 1, 4096, stream));
    { Range upload("upload"); HIP(hipMemcpyAsync(device + 4096, pinned, 1000, hipMemcpyHostToDevice, stream)); }
    HIP(hipMemcpyAsync(device + 8192, device, 2000, hipMemcpyDeviceToDevice, stream));
    node<0><<<1, 64, 0, stream>>>();
    HIP(hipMemcpyAsync(pinned, device, 500000, hipMemcpyDeviceToHost, stream));
  }));
}

// A graph that takes the nodes of a later capture, and then a second graph.
static void update() {
  const hipGraphExec_t executable = instantiate([] { Range layer("old"); planted<<<1, 64, 0, stream>>>(1000); });
  replay(executable);
  hipGraphNode_t culprit;
  int result;
  HIP(hipGraphExecUpdate(executable, capture([] { Range layer("new"); planted<<<2, 64, 0, stream>>>(1000); }), &culprit, &result));
  replay(executable);
  replay(instantiate([] { node<0><<<1, 64, 0, stream>>>(); }));
}

// What a language model does for each token.
static void decode() {
  const hipGraphExec_t token = instantiate([] { for (int i = 0; i < 167; i++) node<0><<<1, 64, 0, stream>>>(); });
  for (int i = 0; i < count; i++) {
    HIP(hipGraphLaunch(token, stream));
    HIP(hipMemcpyAsync(pinned, device, 2048, hipMemcpyDeviceToHost, stream));
    HIP(hipStreamSynchronize(stream));
  }
}

static void large_graph() {
  const hipGraphExec_t large = instantiate([] { for (int i = 0; i < count; i++) node<0><<<1, 64, 0, stream>>>(); });
  HIP(hipGraphLaunch(large, stream)); HIP(hipGraphLaunch(large, stream));
}

// A stream of this GPU and one of the next each wait for a kernel of 0.3 s.
static void waits() {
  hipStream_t far;
  HIP(hipSetDevice(1)); HIP(hipStreamCreate(&far)); node<2><<<1, 64, 0, far>>>(); HIP(hipSetDevice(0));
  node<1><<<1, 64, 0, side>>>();
  planted<<<1, 64, 0, stream>>>(300000000);
  make_wait(side, stream);
  node<1><<<1, 64, 0, side>>>();
  HIP(hipStreamSynchronize(side));
  planted<<<2, 64, 0, stream>>>(300000000);
  make_wait(far, stream);
  HIP(hipSetDevice(1)); node<2><<<1, 64, 0, far>>>();
  HIP(hipStreamSynchronize(far));
}

// A wait for work that has ended, and later a copy that the stream's next kernel has to wait for.
static void needless_wait() {
  hipEvent_t event;
  node<0><<<1, 64, 0, stream>>>();
  HIP(hipEventCreate(&event)); HIP(hipEventRecord(event, stream)); HIP(hipStreamSynchronize(stream));
  HIP(hipStreamWaitEvent(side, event));
  node<1><<<1, 64, 0, side>>>();
  planted<<<1, 64, 0, side>>>(100000000);
  HIP(hipMemcpyAsync(device, pinned, 1 << 20, hipMemcpyHostToDevice, side));
  node<2><<<1, 64, 0, side>>>();
}

// Kernels of 200 µs, back to back.
static void busy() {
  for (int i = 0; i < count; i++) planted<<<1, 64, 0, stream>>>(200000);
  HIP(hipStreamSynchronize(stream));
}

// One short kernel and a wait for it, every 10 ms.
static void ticks() {
  for (int i = 0; i < count; i++, usleep(10000)) {
    planted<<<1, 64, 0, stream>>>(1000);
    HIP(hipStreamSynchronize(stream));
  }
}

// Twelve threads share four hardware queues. A kernel's grid is its thread's number, which is printed with its id.
static void threads() {
  pthread_t threads[12];
  for (long i = 0; i < 12; i++) pthread_create(&threads[i], nullptr, [](void* number) -> void* {
    hipStream_t own;
    HIP(hipStreamCreateWithFlags(&own, hipStreamNonBlocking));
    printf("%ld %d\n", (long)number, gettid());
    for (int i = 0; i < count; i++) node<0><<<(long)number, 1, 0, own>>>();
    return nullptr;
  }, (void*)(i + 1));
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
}

// More launches than a queue has room for, behind a slow kernel.
static void full_queue() {
  planted<<<1, 64, 0, stream>>>(200000000);
  for (int i = 0; i < count; i++) node<0><<<1, 64, 0, stream>>>();
}

static void killed() {
  planted<<<1, 64, 0, stream>>>(FOREVER);
  for (int i = 0; i < count; i++) node<1><<<1, 64, 0, stream>>>();
  raise(SIGKILL);
}

// Prints what the memory pool holds after the program has been idle for a while.
static void pool() {
  enum { RESERVED_NOW = 5 };
  void *pool, *memory;
  uint64_t bytes;
  HIP(hipDeviceGetDefaultMemPool(&pool, 0));
  HIP(hipMallocAsync(&memory, 64 << 20, stream));
  node<0><<<1, 64, 0, stream>>>();
  HIP(hipFreeAsync(memory, stream));
  node<0><<<1, 64, 0, stream>>>();
  HIP(hipMemcpyWithStream(pageable, device, 4096, hipMemcpyDeviceToHost, stream));
  usleep(500000);
  HIP(hipMemPoolGetAttribute(pool, RESERVED_NOW, &bytes));
  printf("%lu\n", bytes);
}

// An error that is never fetched, allocations that succeed at one address, and calls that fail alike.
static void errors() {
  void* memory = nullptr;
  HIP(hipMalloc(&memory, 3000)); HIP(hipFree(memory));
  hipSetDevice(99);
  for (int i = 0; i < 3; i++) {
    HIP(hipMalloc(&memory, 3000));
    puts(hipGetErrorName(hipExtGetLastError()));
    HIP(hipFree(memory));
  }
  for (int i = 0; i < 2; i++) puts(hipGetErrorName(hipMalloc(&memory, 1ull << 50)));
  for (int i = 0; i < 2; i++) puts(hipGetErrorName(hipMemcpy(device, nullptr, 100, hipMemcpyHostToDevice)));
  puts(hipGetErrorName(hipExtGetLastError()));
  puts(hipGetErrorName(hipGetLastError()));
}

static void batch() {
  using Batch = hipError_t(void**, void**, size_t*, size_t, void*, size_t*, size_t, size_t*, hipStream_t);
  void *destinations[] = {device, pinned}, *sources[] = {pinned, device};
  size_t sizes[] = {300000, 400}, failed;
  HIP(((Batch*)dlsym(RTLD_DEFAULT, "hipMemcpyBatchAsync"))(destinations, sources, sizes, 2, nullptr, nullptr, 0, &failed, side));
}

// With hsa_bypass.c: work on one GPU goes around all tools, while the next GPU has had a gap.
static void bypass() {
  const hipGraphExec_t executable = instantiate([] { node<0><<<1, 64, 0, stream>>>(); });
  for (int gpu : {1, 1, 0, 0}) { HIP(hipSetDevice(gpu)); node<1><<<1, 64>>>(); HIP(hipDeviceSynchronize()); }
  usleep(100000);
  ((void (*)())dlsym(dlopen("libbypass.so", RTLD_NOW | RTLD_NOLOAD), "bypass_all_tools"))();
  node<0><<<1, 64, 0, stream>>>();
  replay(executable);
  HIP(hipMemcpyAsync(device, pinned, 500000, hipMemcpyHostToDevice, stream));
  HIP(hipStreamSynchronize(stream));
}

int main(int argc, char** argv) {
#define SCENE(name) {#name, name}
  const struct { const char* name; void (*play)(); } scenes[] = {
      SCENE(layers), SCENE(branches), SCENE(transfers_in_a_graph), SCENE(update), SCENE(decode), SCENE(large_graph),
      SCENE(waits), SCENE(busy), SCENE(ticks), SCENE(threads), SCENE(full_queue), SCENE(killed), SCENE(pool),
      SCENE(errors), SCENE(needless_wait), SCENE(batch), SCENE(bypass)};
  count = argc > 2 ? atoi(argv[2]) : 1;
  if (getenv("PROBE_HSA"))
    for (const char* name : {"hsa_init", "hsa_shut_down"}) ((int (*)())dlsym(RTLD_DEFAULT, name))();
  HIP(hipStreamCreate(&stream)); HIP(hipStreamCreate(&side));
  HIP(hipMalloc(&device, 1 << 20)); HIP(hipHostMalloc(&pinned, 1 << 20));
  for (const auto& scene : scenes)
    if (!strcmp(scene.name, argv[1])) return scene.play(), 0;
  return 2;
}
