// A known amount of work, and a choice of ways to end.
//   counts [N=100] [sync|nosync|idle|abort|kill|_exit|quick_exit|exec] [milliseconds to wait before ending]
// Exactly: N launches of `alpha` on one stream and N of `beta` on another (2N hipLaunchKernel),
// 1 hipMemcpy host-to-device, 1 device-to-device, 1 device-to-host (1 MiB each, pinned host
// memory) and 1 hipMemset. All modes but nosync and idle end with hipDeviceSynchronize first;
// idle leaves the kernels 300 ms to finish without any HIP call.
#include <signal.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "hip_test.h"

__global__ void alpha(int* x) { x[threadIdx.x]++; }
__global__ void beta(int* x) { x[threadIdx.x]--; }

int main(int argc, char** argv) {
  const long n = argc > 1 ? atol(argv[1]) : 100;
  const std::string end = argc > 2 ? argv[2] : "sync";
  const size_t bytes = 1 << 20;
  int *a, *b, *pinned;
  hipStream_t s1, s2;
  HIP(hipMalloc(&a, bytes)); HIP(hipMalloc(&b, bytes)); HIP(hipHostMalloc(&pinned, bytes));
  HIP(hipStreamCreate(&s1)); HIP(hipStreamCreate(&s2));
  HIP(hipMemset(b, 0, bytes));
  HIP(hipMemcpy(a, pinned, bytes, hipMemcpyHostToDevice));
  HIP(hipMemcpy(b, a, bytes, hipMemcpyDeviceToDevice));
  HIP(hipMemcpy(pinned, b, bytes, hipMemcpyDeviceToHost));
  for (long i = 0; i < n; i++) {
    alpha<<<1, 64, 0, s1>>>(a);
    beta<<<2, 64, 0, s2>>>(b);
  }
  if (end == "idle") usleep(300000);
  else if (end != "nosync") HIP(hipDeviceSynchronize());
  if (argc > 3) usleep(1000 * atol(argv[3]));
  fprintf(stderr, "counts: %ld kernels launched, ending by %s\n", 2 * n, end.c_str());
  if (end == "abort") abort();
  if (end == "kill") raise(SIGKILL);
  if (end == "_exit") _exit(0);
  if (end == "quick_exit") quick_exit(0);
  if (end == "exec") execl("/bin/true", "true", nullptr);
}
