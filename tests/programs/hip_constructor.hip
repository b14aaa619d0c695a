// Launches 7 kernels. hip_constructor_caller.cpp calls it from a constructor of the same library, which runs
// once the kernel is registered, and while the loader's lock is held.
#include "hip_test.h"

__global__ void early() {}

void launch_early() {
  for (int i = 0; i < 7; i++) early<<<1, 64>>>();
  HIP(hipGetLastError());
  HIP(hipDeviceSynchronize());
}
