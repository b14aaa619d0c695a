// Captures a graph and replays it.   hip_graph NODES REPLAYS [chain|branches|mixed|pairs|switching]
// One more kernel is launched directly. `branches` spreads the nodes over two streams, and `mixed` adds a
// memset and a copy. In `pairs` every second node is another kernel. `switching` pauses the profiler for
// every second replay, and prints how much the process grew over the second half.
#include <dlfcn.h>
#include <malloc.h>
#include <string.h>

#include "hip_test.h"

namespace model {
template <class T, unsigned long N> struct Tile {};
template <class T> __global__ void layer(T*, Tile<Tile<T, 1>, 2>, decltype(nullptr)) {}
}  // namespace model

__global__ void other() {}

static void launch(hipStream_t stream) { model::layer<float><<<1, 64, 0, stream>>>(nullptr, {}, nullptr); }

int main(int argc, char** argv) {
  const int nodes = atoi(argv[1]), replays = atoi(argv[2]);
  const auto is = [&](const char* mode) { return argc > 3 && !strcmp(argv[3], mode); };
  hipStream_t stream, side;
  hipEvent_t fork, join;
  hipGraph_t graph;
  hipGraphExec_t replay;
  char* memory;
  HIP(hipStreamCreate(&stream)); HIP(hipStreamCreate(&side)); HIP(hipMalloc(&memory, 8192));
  HIP(hipEventCreate(&fork)); HIP(hipEventCreate(&join));

  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  if (is("branches")) { HIP(hipEventRecord(fork, stream)); HIP(hipStreamWaitEvent(side, fork)); }
  if (is("mixed")) {
    HIP(hipMemsetAsync(memory, 1, 4096, stream));
    HIP(hipMemcpyAsync(memory + 4096, memory, 4096, hipMemcpyDeviceToDevice, stream));
  }
  for (int node = 0; node < nodes; node++) {
    if (is("pairs") && node % 2) other<<<1, 64, 0, stream>>>();
    else launch(is("branches") && node % 2 ? side : stream);
  }
  if (is("branches")) { HIP(hipEventRecord(join, side)); HIP(hipStreamWaitEvent(stream, join)); }
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));

  using Switch = int (*)(uint64_t);
  const auto pause = (Switch)dlsym(RTLD_DEFAULT, "roctxProfilerPause");
  const auto resume = (Switch)dlsym(RTLD_DEFAULT, "roctxProfilerResume");
  long halfway = 0;
  for (int i = 0; i < replays; i++) {
    if (is("switching")) (i % 2 ? pause : resume)(0);
    if (i == replays / 2 && is("switching")) { HIP(hipStreamSynchronize(stream)); halfway = mallinfo2().uordblks; }
    HIP(hipGraphLaunch(replay, stream));
    if (i % 7 == 0) HIP(hipStreamSynchronize(stream));
  }
  if (is("switching")) {
    HIP(hipStreamSynchronize(stream));
    printf("%ld\n", (long)mallinfo2().uordblks - halfway);
    resume(0);
  }
  if (!getenv("ONLY_THE_GRAPH")) launch(stream);
}
