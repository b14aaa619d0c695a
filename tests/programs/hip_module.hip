// Device code for hip_ctypes.py. LDS_WORDS makes variants that share one name.
#include "hip_test.h"

extern "C" __global__ void tuned(int* out) {
  __shared__ int tile[LDS_WORDS];
  tile[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = tile[out[2]];
}
