// Queues 100 kernels of 3,000 ns behind a host function, so that they run back to back.
#include <unistd.h>

#include "hip_test.h"

__global__ void planted(uint64_t) {}

int main() {
  static volatile bool is_released;
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  planted<<<1, 64, 0, stream>>>(1000);  // loads the code
  HIP(hipLaunchHostFunc(stream, [](void*) { while (!is_released) usleep(1000); }, nullptr));
  for (int i = 0; i < 100; i++) planted<<<1, 64, 0, stream>>>(3000);
  is_released = true;
  HIP(hipStreamSynchronize(stream));
}
