// Launches kernels whose names are over 4 KB long, or one kernel over many streams.
//
// kernels long-names|streams COUNT
#include <string.h>

#include "hip_test.h"

#define JOIN(a, b) a##_##b
#define TWICE(name) JOIN(name, name)
#define EIGHT_TIMES(name) TWICE(TWICE(TWICE(name)))
#define LONG_NAME EIGHT_TIMES(EIGHT_TIMES(tiled_matrix_product_with_split_accumulation_and_a_fused_epilogue))

enum { VARIANTS = 32 };

struct LONG_NAME {};
template <class Policy, int Variant> __global__ void product() {}
__global__ void step() {}

template <int Variant> static void launch_variants() {
  product<LONG_NAME, Variant><<<1, 64>>>();
  if constexpr (Variant > 1) launch_variants<Variant - 1>();
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const long count = atol(argv[2]);
  if (!strcmp(argv[1], "long-names")) {
    for (long done = 0; done < count; done += VARIANTS) launch_variants<VARIANTS>();
  } else {
    for (long done = 0; done < count; done++) {
      hipStream_t stream;
      HIP(hipStreamCreate(&stream));
      step<<<1, 64, 0, stream>>>();
      HIP(hipStreamSynchronize(stream));
      HIP(hipStreamDestroy(stream));
    }
  }
  HIP(hipDeviceSynchronize());
}
