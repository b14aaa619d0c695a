// Prints the compute units of the last GPU, and makes a cooperative launch there.
#include "hip_test.h"

extern "C" hipError_t hipLaunchCooperativeKernel(const void*, dim3, dim3, void**, unsigned, hipStream_t);
extern "C" hipError_t hipDeviceGetAttribute(int*, int, int);
enum { MULTIPROCESSOR_COUNT = 63 };

__global__ void together() {}

int main() {
  int gpus, units;
  HIP(hipGetDeviceCount(&gpus)); HIP(hipSetDevice(gpus - 1));
  HIP(hipDeviceGetAttribute(&units, MULTIPROCESSOR_COUNT, gpus - 1));
  printf("%d compute units\n", units);
  HIP(hipLaunchCooperativeKernel((const void*)together, dim3(2, 3, 1), dim3(32, 2, 1), nullptr, 0, nullptr));
  HIP(hipDeviceSynchronize());
}
