// 4 threads, each with its own stream on GPU (thread % GPUs), each launching exactly 5000 kernels;
// before that, a forked child that runs 10 kernels of its own (forked before HIP starts), and
// after it one that only exits (forked with HIP running).
#include <sys/wait.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "hip_test.h"

__global__ void work(int) {}

static void launch(int thread, int count) {
  int gpus;
  hipStream_t stream;
  HIP(hipGetDeviceCount(&gpus)); HIP(hipSetDevice(thread % gpus)); HIP(hipStreamCreate(&stream));
  for (int i = 1; i <= count; i++) {
    work<<<1, 64, 0, stream>>>(i);
    if (i % 97 == 0 || i == count) HIP(hipStreamSynchronize(stream));
  }
  HIP(hipStreamDestroy(stream));
}

int main() {
  int early, late;
  if (!fork()) return launch(0, 10), 0;
  wait(&early);
  std::vector<std::thread> threads;
  for (int t = 0; t < 4; t++) threads.emplace_back(launch, t, 5000);
  for (auto& t : threads) t.join();
  if (!fork()) _exit(0);
  wait(&late);
  puts(early || late ? "FAILED" : "ok");
  return early || late;
}
