// Starts work, prints "idle", and makes no more HIP calls.   hip_idle stream|null|copy|readback|null-readback|graph|hung
// Each mode launches 900 kernels; `hung` then waits for one more that never ends.
#include <string.h>
#include <unistd.h>

#include "hip_test.h"

__global__ void work() {}
__global__ void planted(uint64_t) {}

int main(int, char** argv) {
  const auto is = [&](const char* mode) { return !strcmp(argv[1], mode); };
  hipStream_t stream = nullptr;
  hipGraph_t graph;
  hipGraphExec_t replay;
  char* memory;
  HIP(hipMalloc(&memory, 1 << 20));
  if (!strstr(argv[1], "null")) HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  if (is("graph")) HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < 900; i++) work<<<1, 64, 0, stream>>>();
  if (is("copy")) HIP(hipMemcpyAsync(memory + 4096, memory, 4096, hipMemcpyDeviceToDevice, stream));
  static char result[1 << 20];
  if (strstr(argv[1], "readback")) HIP(hipMemcpyAsync(result, memory, sizeof result, hipMemcpyDeviceToHost, stream));
  if (is("graph")) {
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    HIP(hipGraphLaunch(replay, stream));
  }
  if (is("hung")) {
    HIP(hipStreamSynchronize(stream));
    planted<<<1, 64, 0, stream>>>(FOREVER);
  }
  puts("idle");
  fflush(stdout);
  if (is("hung")) HIP(hipStreamSynchronize(stream));
  pause();
}
