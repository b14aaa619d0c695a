// A library whose constructor starts HIP and launches 7 kernels, while the loader's lock is held.
#include "hip_test.h"

__global__ void early() {}

static struct Start {
  Start() {
    for (int i = 0; i < 7; i++) early<<<1, 64>>>();
    HIP(hipDeviceSynchronize());
  }
} start;
