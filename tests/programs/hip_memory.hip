// Allocations, copies and fills, each of a size of its own. It needs two GPUs.
#include "hip_test.h"

static char pageable[1 << 20];

int main() {
  char *a, *b, *pinned, *peer, *pitched, *refused = pageable;
  size_t pitch;
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  HIP(hipMalloc(&a, 1 << 20)); HIP(hipMalloc(&b, 2 << 20)); HIP(hipHostMalloc(&pinned, 3 << 20));
  HIP(hipMallocPitch((void**)&pitched, &pitch, 1024, 16));
  if (hipMalloc(&refused, 1ull << 40) == hipSuccess) return 1;
  HIP(hipSetDevice(1)); HIP(hipMalloc(&peer, 4 << 20)); HIP(hipSetDevice(0));
  printf("%p\n", a);

  HIP(hipMemcpy(a, pageable, 100001, hipMemcpyHostToDevice));
  HIP(hipMemcpy(pageable, a, 100002, hipMemcpyDeviceToHost));
  HIP(hipMemcpy(b, a, 100003, hipMemcpyDeviceToDevice));
  HIP(hipMemcpyAsync(a, pinned, 100004, hipMemcpyHostToDevice, stream));
  HIP(hipMemcpyAsync(pinned, a, 100005, hipMemcpyDeviceToHost, stream));
  HIP(hipMemcpy(a, pinned, 100006, hipMemcpyDefault));
  HIP(hipMemcpy(pinned, a, 100007, hipMemcpyDefault));
  HIP(hipMemcpy(a, pageable, 100008, hipMemcpyDefault));
  HIP(hipMemcpyPeer(peer, 1, a, 0, 100009));
  HIP(hipMemsetAsync(b, 1, 100016, stream));
  HIP(hipMemcpy2D(pitched, pitch, pinned, 1000, 1000, 16, hipMemcpyHostToDevice));
  HIP(hipMemcpy(pageable, pageable + 100, 17, hipMemcpyHostToHost));
  HIP(hipDeviceSynchronize());
  HIP(hipFree(a)); HIP(hipFree(pitched)); HIP(hipHostFree(pinned));
}
