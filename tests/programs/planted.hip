// Launches one kernel per argument, which takes that many nanoseconds on the emulator, and prints the
// microseconds that HIP's events measure around each. Then it idles, and prints the emulator's share of a core.
#include <dlfcn.h>
#include <unistd.h>

#include "hip_test.h"

__global__ void planted(uint64_t) {}

int main(int argc, char** argv) {
  int gpus;
  HIP(hipGetDeviceCount(&gpus));
  for (int gpu = 0; gpu < gpus; gpu++) {
    char address[16];
    HIP(hipDeviceGetPCIBusId(address, sizeof address, gpu));
    printf("pci %s\n", address);
  }
  hipEvent_t begin, end;
  HIP(hipEventCreate(&begin)); HIP(hipEventCreate(&end));
  for (int i = 1; i < argc; i++) {
    uint64_t ns = strtoull(argv[i], nullptr, 10);
    void* arguments[] = {&ns};
    float ms;
    HIP(hipExtLaunchKernel((const void*)planted, 1, 64, arguments, 0, nullptr, begin, end, 0));
    HIP(hipEventSynchronize(end));
    HIP(hipEventElapsedTime(&ms, begin, end));
    printf("kernel %.0f\n", ms * 1000);
  }
  const auto cpu_ns = (uint64_t (*)())dlsym(RTLD_DEFAULT, "fake_gpu_cpu_ns");
  const uint64_t before = cpu_ns();
  usleep(500000);
  printf("idle %.3f\n", (cpu_ns() - before) / 5e8);
}
