// Walks through the common HIP features and checks every byte that a copy or memset moves.
// Kernel results are never checked: the emulator does not execute kernels.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "hip_test.h"

static int failures;
static void expect(bool ok, const char* what, size_t n = 0) { if (!ok) failures++, printf("FAIL %s (%zu)\n", what, n); }

__global__ void scale(float* x, float by) { x[blockIdx.x * blockDim.x + threadIdx.x] *= by; }
template <class T> __global__ void shift(T* x, T by) { x[blockIdx.x * blockDim.x + threadIdx.x] += by; }

static void copies(size_t n, hipStream_t s, int gpus) {
  std::vector<char> in(n), out(n);
  for (size_t i = 0; i < n; i++) in[i] = i * 7 + (i >> 9) + 1;
  char *a, *b, *pinned;
  HIP(hipMalloc(&a, n)); HIP(hipMalloc(&b, n)); HIP(hipHostMalloc(&pinned, n));
  HIP(hipMemcpy(a, in.data(), n, hipMemcpyHostToDevice));
  HIP(hipMemcpy(b, a, n, hipMemcpyDeviceToDevice));
  HIP(hipMemcpy(out.data(), b, n, hipMemcpyDeviceToHost));
  expect(in == out, "pageable round trip", n);
  HIP(hipMemset(b, 0x5a, n));
  HIP(hipMemcpy(out.data(), b, n, hipMemcpyDeviceToHost));
  expect(out == std::vector<char>(n, 0x5a), "memset", n);
  memcpy(pinned, in.data(), n);
  HIP(hipMemcpyAsync(b, pinned, n, hipMemcpyHostToDevice, s));
  HIP(hipStreamSynchronize(s));
  memset(pinned, 0, n);
  HIP(hipMemcpyAsync(pinned, b, n, hipMemcpyDeviceToHost, s));
  HIP(hipStreamSynchronize(s));
  expect(!memcmp(pinned, in.data(), n), "pinned round trip", n);
  if (gpus > 1) {
    char* peer;
    HIP(hipSetDevice(1)); HIP(hipMalloc(&peer, n)); HIP(hipSetDevice(0));
    HIP(hipMemcpyPeer(peer, 1, a, 0, n)); HIP(hipDeviceSynchronize());
    HIP(hipMemcpy(out.data(), peer, n, hipMemcpyDeviceToHost));
    expect(in == out, "peer copy", n);
    HIP(hipFree(peer));
  }
  HIP(hipFree(a)); HIP(hipFree(b)); HIP(hipHostFree(pinned));
}

static void pitched_copies() {
  const size_t width = 100, height = 37, n = width * height;
  char *a, *b, *in, *out;
  size_t pitch;
  HIP(hipMallocPitch((void**)&a, &pitch, width, height)); HIP(hipMalloc(&b, n));
  HIP(hipHostMalloc(&in, n)); HIP(hipHostMalloc(&out, n));
  for (size_t i = 0; i < n; i++) in[i] = i % 251;
  HIP(hipMemcpy2D(a, pitch, in, width, width, height, hipMemcpyHostToDevice));
  HIP(hipMemcpy2D(b, width, a, pitch, width, height, hipMemcpyDeviceToDevice));
  HIP(hipMemcpy(out, b, n, hipMemcpyDeviceToHost));
  expect(!memcmp(in, out, n), "2D round trip");
  HIP(hipFree(a)); HIP(hipFree(b)); HIP(hipHostFree(in)); HIP(hipHostFree(out));
}

int main() {
  int gpus;
  char name[64];
  HIP(hipGetDeviceCount(&gpus)); HIP(hipDeviceGetName(name, sizeof name, 0));
  printf("%d x %s\n", gpus, name);
  hipStream_t s1, s2;
  HIP(hipStreamCreate(&s1)); HIP(hipStreamCreate(&s2));
  for (size_t n : {1, 1001, 4096, 70001, 3 << 20, 40 << 20}) copies(n, s1, gpus);
  pitched_copies();

  float *x, ms;
  hipEvent_t begin, middle, end;
  HIP(hipMalloc(&x, 4096));
  HIP(hipEventCreate(&begin)); HIP(hipEventCreate(&middle)); HIP(hipEventCreate(&end));
  HIP(hipEventRecord(begin, s1));
  for (int i = 0; i < 5; i++) scale<<<4, 256, 0, s1>>>(x, 2);
  HIP(hipEventRecord(middle, s1)); HIP(hipStreamWaitEvent(s2, middle, 0));
  for (int i = 0; i < 5; i++) shift<<<4, 256, 0, s2>>>(x, 1.f);
  HIP(hipGetLastError());
  HIP(hipEventRecord(end, s2)); HIP(hipEventSynchronize(end));
  HIP(hipEventElapsedTime(&ms, begin, end));
  printf("10 kernels chained over 2 streams: %.3f ms\n", ms);

  hipGraph_t graph;
  hipGraphExec_t exec;
  HIP(hipStreamBeginCapture(s1, hipStreamCaptureModeGlobal));
  HIP(hipMemsetAsync(x, 1, 4096, s1));
  scale<<<4, 256, 0, s1>>>(x, 2);
  shift<<<4, 256, 0, s1>>>(x, 1.f);
  HIP(hipStreamEndCapture(s1, &graph));
  HIP(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 3; i++) HIP(hipGraphLaunch(exec, s1));
  bool called = false;
  HIP(hipStreamAddCallback(s1, [](hipStream_t, hipError_t, void* p) { *(bool*)p = true; }, &called, 0));
  HIP(hipDeviceSynchronize());
  expect(called, "stream callback");
  int word;
  HIP(hipMemcpy(&word, x, 4, hipMemcpyDeviceToHost));
  expect(word == 0x01010101, "graph memset");

  HIP(hipGraphExecDestroy(exec)); HIP(hipGraphDestroy(graph)); HIP(hipFree(x));
  HIP(hipEventDestroy(begin)); HIP(hipEventDestroy(middle)); HIP(hipEventDestroy(end));
  HIP(hipStreamDestroy(s1)); HIP(hipStreamDestroy(s2));
  puts(failures ? "FAILED" : "ok");
  return failures != 0;
}
