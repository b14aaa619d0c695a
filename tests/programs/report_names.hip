// Kernels whose names demanglers spell in different ways.
#include "hip_test.h"

template <class Element, size_t Length> struct Vector {};
__device__ float add(float a, float b) { return a + b; }

template <class Argument> __global__ void with_constant(Argument) {}
template <class First, class... Others> __global__ void with_pack(First, Others...) {}
template <float (*Combine)(float, float), unsigned Width> __global__ void with_function() {}

int main() {
  with_constant<<<1, 1>>>(Vector<char*, 2>{});
  with_pack<<<1, 1>>>(1);
  with_pack<<<1, 1>>>(1, 2.0f, 'c');
  with_function<add, 4><<<1, 1>>>();
  HIP(hipDeviceSynchronize());
}
