// Heat spreading along a rod. Each step updates the two halves on a stream each, and every tenth step
// copies a snapshot back. ROCTx ranges name the phases.
#include <hip/hip_runtime.h>
#include <roctx.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#define CHECK(call)                                                 \
  do {                                                              \
    if (hipError_t error = (call)) {                                \
      fprintf(stderr, "%s: %s\n", #call, hipGetErrorName(error));   \
      exit(1);                                                      \
    }                                                               \
  } while (0)

constexpr int CELLS = 1 << 18, HALF = CELLS / 2, BLOCK = 256, STEPS = 40, STEPS_PER_SNAPSHOT = 10;
constexpr size_t BYTES = CELLS * sizeof(float);

struct Range {
  explicit Range(const std::string& name) { roctxRangePush(name.c_str()); }
  ~Range() { roctxRangePop(); }
};

template <class Real>
__global__ void diffuse(const Real* now, Real* next, int first, Real rate) {
  const int i = first + blockIdx.x * blockDim.x + threadIdx.x;
  if (i > 0 && i < CELLS - 1) next[i] = now[i] + rate * (now[i - 1] - 2 * now[i] + now[i + 1]);
}

__global__ void hold_end(float* rod, int end, float temperature) { rod[end] = temperature; }

int main() {
  float *snapshot, *now, *next;
  hipStream_t streams[2];
  {
    Range range("setup");
    CHECK(hipHostMalloc(&snapshot, BYTES));
    CHECK(hipMalloc(&now, BYTES));
    CHECK(hipMalloc(&next, BYTES));
    for (hipStream_t& stream : streams) CHECK(hipStreamCreate(&stream));
    for (int i = 0; i < CELLS; i++) snapshot[i] = 20;
    CHECK(hipMemcpy(now, snapshot, BYTES, hipMemcpyHostToDevice));
  }

  for (int step = 1; step <= STEPS; step++) {
    Range range("step " + std::to_string(step));
    for (int half = 0; half < 2; half++) {
      diffuse<<<HALF / BLOCK, BLOCK, 0, streams[half]>>>(now, next, half * HALF, 0.25f);
      hold_end<<<1, 1, 0, streams[half]>>>(next, half * (CELLS - 1), half ? 20.f : 100.f);
    }
    CHECK(hipGetLastError());
    for (hipStream_t stream : streams) CHECK(hipStreamSynchronize(stream));
    std::swap(now, next);
    if (step % STEPS_PER_SNAPSHOT == 0) {
      Range range("snapshot");
      CHECK(hipMemcpy(snapshot, now, BYTES, hipMemcpyDeviceToHost));
    }
  }
  printf("%d steps of %d cells\n", STEPS, CELLS);

  for (hipStream_t stream : streams) CHECK(hipStreamDestroy(stream));
  CHECK(hipFree(now));
  CHECK(hipFree(next));
  CHECK(hipHostFree(snapshot));
}
