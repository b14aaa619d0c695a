// Launches 10 kernels; takes HIP's tracer slot as roctracer does, for 20 more; frees it; and once the slot
// has been taken back, launches 30. Prints how many launches its own tracer saw.
#include <string.h>
#include <unistd.h>

#include "hip_test.h"

extern "C" void hipRegisterTracerCallback(int (*)(int, uint32_t, void*));
extern "C" const char* hipApiName(uint32_t);

__global__ void work() {}

static int seen;
static int count_launches(int domain, uint32_t id, void*) {
  seen += domain == 3 && !strcmp(hipApiName(id), "hipLaunchKernel");
  return -1;
}

static void launch(int count) {
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  for (int i = 0; i < count; i++) work<<<1, 64, 0, stream>>>();
  HIP(hipStreamDestroy(stream));
}

int main() {
  launch(10);
  usleep(300000);
  hipRegisterTracerCallback(count_launches);
  usleep(300000);
  launch(20);
  hipRegisterTracerCallback(nullptr);
  sleep(2);
  launch(30);
  printf("%d\n", seen);
}
