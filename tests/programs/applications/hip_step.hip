// The HIP library of openmp_solver.c.
#include "hip_test.h"

__global__ void transform() {}

extern "C" void hip_step() {
  transform<<<dim3(4, 2), 128>>>();
  HIP(hipDeviceSynchronize());
}
