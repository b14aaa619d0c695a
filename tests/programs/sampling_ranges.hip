// Launches kernels of known lengths inside ranges. The argument names one of the ranges.
#include <dlfcn.h>

#include "hip_test.h"

__global__ void planted_gemm(uint64_t) {}
__global__ void planted_norm(uint64_t) {}

int main(int, char** argv) {
  const auto push = (int (*)(const char*))dlsym(RTLD_DEFAULT, "roctxRangePushA");
  const auto pop = (int (*)())dlsym(RTLD_DEFAULT, "roctxRangePop");
  for (int step = 0; step < 3; step++) {
    char name[16];
    snprintf(name, sizeof name, "step %d", step);
    push(name);
    push("forward");
    planted_gemm<<<1, 64>>>(3000000);
    planted_norm<<<1, 64>>>(1000000);
    pop();
    push(argv[1]);
    planted_gemm<<<1, 64>>>(2000000);
    pop();
    pop();
  }
  planted_norm<<<1, 64>>>(500000);
  HIP(hipDeviceSynchronize());
}
