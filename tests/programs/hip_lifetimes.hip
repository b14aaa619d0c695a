// Threads that each make a stream and a graph, replay it, wait, and destroy both at once; again and again.
//   hip_lifetimes THREADS ROUNDS REPLAYS
#include <pthread.h>

#include "hip_test.h"

__global__ void kernel_whose_name_is_too_long_for_a_small_string() {}

static int rounds, replays;

static void* work(void*) {
  for (int round = 0; round < rounds; round++) {
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    kernel_whose_name_is_too_long_for_a_small_string<<<1, 64, 0, stream>>>();
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int replay = 0; replay < replays; replay++) HIP(hipGraphLaunch(executable, stream));
    HIP(hipStreamSynchronize(stream));
    HIP(hipGraphExecDestroy(executable));
    HIP(hipGraphDestroy(graph));
    HIP(hipStreamDestroy(stream));
  }
  return nullptr;
}

int main(int, char** argv) {
  pthread_t threads[64];
  const int count = atoi(argv[1]);
  rounds = atoi(argv[2]), replays = atoi(argv[3]);
  HIP(hipSetDevice(0));
  for (int i = 0; i < count; i++) pthread_create(&threads[i], nullptr, work, nullptr);
  for (int i = 0; i < count; i++) pthread_join(threads[i], nullptr);
}
