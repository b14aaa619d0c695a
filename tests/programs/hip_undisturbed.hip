// What a tracer that queries idle streams could break. Exactly 62 kernels run.
#include <unistd.h>

#include "hip_test.h"

__global__ void work() {}

// Streams that are destroyed at about the time when they have been idle for long enough to be queried.
static void destroy_idle_streams() {
  hipStream_t streams[50];
  for (hipStream_t& stream : streams) { HIP(hipStreamCreate(&stream)); work<<<1, 64, 0, stream>>>(); }
  for (hipStream_t stream : streams) { usleep(6000); HIP(hipStreamDestroy(stream)); }
}

// A slow capture, on streams whose earlier records are still held back. A query would invalidate it.
static void capture_slowly() {
  hipStream_t origin, joined;
  hipEvent_t fork, join;
  hipGraph_t graph;
  HIP(hipStreamCreate(&origin)); HIP(hipStreamCreate(&joined)); HIP(hipEventCreate(&fork)); HIP(hipEventCreate(&join));
  for (int i = 0; i < 5; i++) { work<<<1, 64, 0, origin>>>(); work<<<1, 64, 0, joined>>>(); }
  HIP(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
  HIP(hipEventRecord(fork, origin)); HIP(hipStreamWaitEvent(joined, fork));
  work<<<1, 64, 0, joined>>>();
  usleep(500000);
  HIP(hipEventRecord(join, joined)); HIP(hipStreamWaitEvent(origin, join));
  HIP(hipStreamEndCapture(origin, &graph));
}

// A plain query of the null stream would make it wait for the blocked stream, and the next stream for it.
static void keep_streams_independent() {
  static volatile bool is_released;
  hipStream_t blocked, other;
  HIP(hipDeviceSynchronize());
  HIP(hipStreamCreate(&blocked)); HIP(hipStreamCreate(&other));
  work<<<1, 64>>>();
  HIP(hipLaunchHostFunc(blocked, [](void*) { while (!is_released) usleep(1000); }, nullptr));
  usleep(500000);
  work<<<1, 64, 0, other>>>();
  while (hipStreamQuery(other) != hipSuccess) usleep(1000);
  is_released = true;
}

int main() {
  destroy_idle_streams();
  capture_slowly();
  keep_streams_independent();
  HIP(hipDeviceSynchronize());
}
