// Workloads with a planted answer, for the report. The first argument chooses one; the second is its knob.
#include <roctx.h>
#include <unistd.h>

#include <map>
#include <string>

#include "hip_test.h"

namespace model {
template <class T, int N> __global__ void scale(T*) {}
}  // namespace model
__global__ void shift(float*) {}
__global__ void planted_forward(uint64_t) {}
__global__ void planted_backward(uint64_t) {}
__global__ void ncclDevKernel_planted(uint64_t) {}

constexpr uint64_t US = 1000, MS = 1000 * US;
constexpr size_t MIB = 1 << 20;

struct Range {
  explicit Range(const std::string& name) { roctxRangePush(name.c_str()); }
  ~Range() { roctxRangePop(); }
};

static void forward(uint64_t ns) { planted_forward<<<1, 64>>>(ns); }
static void backward(uint64_t ns) { planted_backward<<<1, 64>>>(ns); }

// The runtime loads code and makes queues on first use, which would otherwise be part of the answer.
static void warm_up() {
  forward(US);
  HIP(hipDeviceSynchronize());
}

// Ten steps that end long before their kernels do, which are 2 ms and `backward_us` long. Then a gap of 300 ms.
static void steps(long backward_us) {
  for (int step = 0; step < 10; step++) {
    Range range("step " + std::to_string(step));
    { Range range("forward"); forward(2 * MS); }
    { Range range("backward"); backward(backward_us * US); }
  }
  HIP(hipDeviceSynchronize());
  { Range range("load data"); usleep(300000); }
  forward(2 * MS);
}

// The program that the sample files of rocprofv3 are modelled on: two streams, three kernels, three copies.
static void mixed(long) {
  float *device, *host;
  hipStream_t streams[2];
  {
    Range range("startup");
    HIP(hipMalloc(&device, MIB));
    HIP(hipHostMalloc(&host, MIB));
    for (auto& stream : streams) HIP(hipStreamCreate(&stream));
  }
  for (int step = 0; step < 3; step++) {
    Range range("step");
    HIP(hipMemcpy(device, host, MIB, hipMemcpyHostToDevice));
    for (int i = 0; i < 2; i++) model::scale<float, 2><<<4, 64, 0, streams[0]>>>(device);
    model::scale<float, 3><<<4, 64, 0, streams[0]>>>(device);
    shift<<<1, 64, 0, streams[1]>>>(device);
  }
}

// Three kernels, of which the program asks to have the second recorded.
static void regions(long) {
  forward(US);
  roctxProfilerResume(0);
  backward(US);
  roctxProfilerPause(0);
  forward(US);
}

static void labels(long) {
  for (auto name : {"say \"hi\", twice", "two\nlines", "é日本", "=1+1", "\x1b[2Jwiped", "bad\xff" "byte"}) Range range(name);
}

// Each of the next four has its problem if the knob is 1, and does the same work well if it is 0.
static void launches(long is_bad) {
  warm_up();
  for (int i = 0; i < (is_bad ? 5000 : 5); i++) forward(is_bad ? US : MS);
}

static void syncs(long is_bad) {
  warm_up();
  Range range("solve");
  for (int i = 0; i < 1000; i++) {
    forward(25 * US);
    if (is_bad) HIP(hipDeviceSynchronize());
  }
}

static void allocations(long is_bad) {
  void* buffers[100];
  warm_up();
  for (auto& buffer : buffers) if (!is_bad) HIP(hipMalloc(&buffer, 4 * MIB));
  for (auto& buffer : buffers) {
    if (is_bad) HIP(hipMalloc(&buffer, 4 * MIB));
    forward(100 * US);
    if (is_bad) HIP(hipFree(buffer));
  }
  for (auto& buffer : buffers) if (!is_bad) HIP(hipFree(buffer));
}

static void copies(long is_bad) {
  char *device, *host;
  HIP(hipMalloc(&device, MIB));
  HIP(hipHostMalloc(&host, MIB));
  const size_t size = is_bad ? 1024 : MIB;
  for (size_t at = 0; at < MIB; at += size) HIP(hipMemcpyAsync(device + at, host + at, size, hipMemcpyHostToDevice));
}

// Every rank's step takes 10 ms. Rank `slow` computes for 9 of them, and the others wait for it after 5.
static void ranks(long slow) {
  const int rank = atoi(getenv("OMPI_COMM_WORLD_RANK"));
  HIP(hipSetDevice(rank));
  for (int step = 0; step < 5; step++) {
    const uint64_t compute = (rank == slow ? 9 : 5) * MS;
    forward(compute);
    ncclDevKernel_planted<<<1, 64>>>(10 * MS - compute);
  }
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(long)> workloads = {
      {"steps", steps}, {"mixed", mixed},   {"regions", regions}, {"labels", labels},          {"launches", launches},
      {"syncs", syncs}, {"copies", copies}, {"ranks", ranks},     {"allocations", allocations}};
  workloads.at(argv[1])(argc > 2 ? atol(argv[2]) : 0);
  HIP(hipDeviceSynchronize());
}
