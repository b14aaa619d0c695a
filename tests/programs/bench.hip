// Cost of one HIP call.   bench api|launch|graph [N]
// api: hipGetDevice. launch: an empty kernel with <<<>>> (three traced calls: push configuration,
// pop configuration, hipLaunchKernel), synchronising after every 256. graph: the same kernels,
// as replays of a graph of 256.
// Prints nanoseconds per call: wall (launch: the calls alone, without the waits), the calling
// thread's CPU (likewise), and the whole process's CPU with the waits but without the emulator.
// main_end is CLOCK_MONOTONIC when main returns, from which a parent can time the exit.
#include <dlfcn.h>
#include <time.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "hip_test.h"

__global__ void empty(int*) {}

static double ns(clockid_t id) { timespec t; clock_gettime(id, &t); return t.tv_sec * 1e9 + t.tv_nsec; }

static double process_cpu() {
  static auto device = (uint64_t (*)())dlsym(RTLD_DEFAULT, "fake_gpu_cpu_ns");
  return ns(CLOCK_PROCESS_CPUTIME_ID) - (device ? device() : 0);
}

int main(int argc, char** argv) {
  const bool graph = argc > 1 && !strcmp(argv[1], "graph"), launch = graph || (argc > 1 && !strcmp(argv[1], "launch"));
  const long n = argc > 2 ? atol(argv[2]) : launch ? 100000 : 1000000, batch = launch ? 256 : n;
  hipStream_t stream;
  int device;
  HIP(hipStreamCreate(&stream));
  for (int i = 0; i < 256; i++) { empty<<<1, 64, 0, stream>>>(nullptr); HIP(hipGetDevice(&device)); }
  HIP(hipStreamSynchronize(stream));
  hipGraphExec_t replay;
  if (graph) {
    hipGraph_t captured;
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int i = 0; i < batch; i++) empty<<<1, 64, 0, stream>>>(nullptr);
    HIP(hipStreamEndCapture(stream, &captured));
    HIP(hipGraphInstantiate(&replay, captured, nullptr, nullptr, 0));
  }

  double wall = 0, thread = 0, process = -process_cpu();
  for (long done = 0; done < n; done += batch) {
    const long count = n - done < batch ? n - done : batch;
    const double thread0 = ns(CLOCK_THREAD_CPUTIME_ID), wall0 = ns(CLOCK_MONOTONIC);
    if (graph) HIP(hipGraphLaunch(replay, stream));
    else if (launch) for (long i = 0; i < count; i++) empty<<<1, 64, 0, stream>>>(nullptr);
    else for (long i = 0; i < count; i++) HIP(hipGetDevice(&device));
    wall += ns(CLOCK_MONOTONIC) - wall0, thread += ns(CLOCK_THREAD_CPUTIME_ID) - thread0;
    if (launch) HIP(hipStreamSynchronize(stream));
  }
  process += process_cpu();
  printf("%s n=%ld wall_ns=%.1f thread_cpu_ns=%.1f process_cpu_ns=%.1f main_end=%.0f\n",
         argc > 1 ? argv[1] : "api", n, wall / n, thread / n, process / n, ns(CLOCK_MONOTONIC));
}
