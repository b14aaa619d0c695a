// Stands for "./app" in the documentation: sixty steps, each a range around a copy and a kernel.
#include <roctx.h>

#include "hip_test.h"

__global__ void gemm(int* x) { x[threadIdx.x]++; }

int main() {
  static int input[1024];
  int* data;
  HIP(hipMalloc(&data, sizeof input));
  for (int step = 0; step < 60; step++) {
    char name[32];
    snprintf(name, sizeof name, "step %d", step);
    roctxRangePushA(name);
    HIP(hipMemcpy(data, input, sizeof input, hipMemcpyHostToDevice));
    gemm<<<1, 64>>>(data);
    HIP(hipDeviceSynchronize());
    roctxRangePop();
  }
}
