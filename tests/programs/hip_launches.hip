// One launch through each of HIP's launch functions, each with a grid of its own; kernels that use shared
// and scratch memory; one named like RCCL's; a launch that fails; and each kind of barrier.
#include "hip_test.h"

__global__ void by_chevrons(int*) {}
__global__ void by_ext_launch(int*) {}
__global__ void by_module(int*) {}
__global__ void by_ext_module(int*) {}
__global__ void ncclDevKernel_Generic(int*) {}
__global__ void never_runs(int*) {}

__global__ void uses_lds(int* out) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = tile[out[2]];
}

__global__ void uses_scratch(int* out) {
  volatile int spilled[500];
  spilled[out[0]] = 1;
  out[1] = spilled[out[2]];
}

int main() {
  int* data;
  void* arguments[] = {&data};
  hipStream_t first, second;
  hipFunction_t module_kernel, ext_module_kernel;
  hipEvent_t event;
  HIP(hipMalloc(&data, 4096));
  HIP(hipStreamCreate(&first)); HIP(hipStreamCreate(&second));
  HIP(hipGetFuncBySymbol(&module_kernel, (const void*)by_module));
  HIP(hipGetFuncBySymbol(&ext_module_kernel, (const void*)by_ext_module));
  printf("%p\n", (void*)second);

  by_chevrons<<<dim3(2, 3, 4), dim3(8, 4, 2), 100, second>>>(data);
  HIP(hipExtLaunchKernel((const void*)by_ext_launch, dim3(5, 6, 7), 32, arguments, 200, second, nullptr, nullptr, 0));
  HIP(hipModuleLaunchKernel(module_kernel, 8, 9, 10, 16, 2, 1, 300, second, arguments, nullptr));
  HIP(hipExtModuleLaunchKernel(ext_module_kernel, 640, 4, 1, 64, 2, 1, 400, second, arguments, nullptr, nullptr, nullptr, 0));
  uses_lds<<<1, 64, 0, first>>>(data);
  uses_scratch<<<1, 64>>>(data);
  ncclDevKernel_Generic<<<1, 64, 0, hipStreamPerThread>>>(data);

  never_runs<<<1, 4096>>>(data);
  if (hipGetLastError() == hipSuccess) return puts("the failed launch's error was lost"), 1;

  bool was_called = false;
  HIP(hipEventCreate(&event)); HIP(hipEventRecord(event, second)); HIP(hipStreamWaitEvent(first, event));
  HIP(hipLaunchHostFunc(first, [](void* flag) { *(bool*)flag = true; }, &was_called));
  HIP(hipStreamSynchronize(first));
  // HIP renumbers the second stream's queue now.
  HIP(hipStreamDestroy(first));
  by_chevrons<<<dim3(2, 3, 4), dim3(8, 4, 2), 100, second>>>(data);
  HIP(hipDeviceSynchronize());
  return !was_called;
}
