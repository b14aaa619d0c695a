/* The HIP declarations that the test programs and the example need, so that clang alone compiles them:
 *   clang++ -x hip -nogpuinc -nogpulib --offload-arch=gfx942 -fhip-new-launch-api prog.hip -lamdhip64 */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#ifdef __HIP__
#define MINI_HIP_XYZ(part) \
  (dim3(__builtin_amdgcn_##part##_x(), __builtin_amdgcn_##part##_y(), __builtin_amdgcn_##part##_z()))
#define threadIdx MINI_HIP_XYZ(workitem_id)
#define blockIdx MINI_HIP_XYZ(workgroup_id)
#define blockDim MINI_HIP_XYZ(workgroup_size)
#define __syncthreads() __builtin_amdgcn_s_barrier()
#endif

typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef struct ihipGraph *hipGraph_t;
typedef struct hipGraphNode *hipGraphNode_t;
typedef struct hipGraphExec *hipGraphExec_t;
typedef struct ihipModule_t *hipModule_t;
typedef struct ihipModuleSymbol_t *hipFunction_t;
enum hipError_t : int { hipSuccess = 0, hipErrorNotReady = 600 };
enum hipMemcpyKind {
  hipMemcpyHostToHost, hipMemcpyHostToDevice, hipMemcpyDeviceToHost, hipMemcpyDeviceToDevice, hipMemcpyDefault
};
enum hipStreamCaptureMode {
  hipStreamCaptureModeGlobal, hipStreamCaptureModeThreadLocal, hipStreamCaptureModeRelaxed
};
#define hipStreamNonBlocking 1
#define hipStreamPerThread ((hipStream_t)2)

extern "C" {
const char *hipGetErrorName(hipError_t);
hipError_t hipGetLastError();
hipError_t hipRuntimeGetVersion(int *);

hipError_t hipGetDeviceCount(int *);
hipError_t hipGetDevice(int *);
hipError_t hipSetDevice(int);
hipError_t hipDeviceGetName(char *, int length, int device);
hipError_t hipDeviceGetPCIBusId(char *, int length, int device);
hipError_t hipDeviceSynchronize();
hipError_t hipDeviceReset();

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, hipStream_t = 0);
hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t shared, hipStream_t);
hipError_t hipExtLaunchKernel(const void *, dim3, dim3, void **, size_t shared, hipStream_t, hipEvent_t, hipEvent_t,
                              int flags);
hipError_t hipGetFuncBySymbol(hipFunction_t *, const void *);
hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned shared, hipStream_t, void **, void **);
hipError_t hipExtModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                    size_t shared, hipStream_t, void **, void **, hipEvent_t, hipEvent_t,
                                    unsigned flags);
hipError_t hipLaunchHostFunc(hipStream_t, void (*)(void *), void *);

hipError_t hipMalloc(void **, size_t);
hipError_t hipMallocAsync(void **, size_t, hipStream_t);
hipError_t hipMallocManaged(void **, size_t, unsigned flags = 1);
hipError_t hipMallocPitch(void **, size_t *pitch, size_t width, size_t height);
hipError_t hipHostMalloc(void **, size_t, unsigned flags = 0);
hipError_t hipFree(void *);
hipError_t hipFreeAsync(void *, hipStream_t);
hipError_t hipHostFree(void *);
hipError_t hipMemcpy(void *, const void *, size_t, hipMemcpyKind);
hipError_t hipMemcpyAsync(void *, const void *, size_t, hipMemcpyKind, hipStream_t = 0);
hipError_t hipMemcpyPeer(void *, int to_device, const void *, int from_device, size_t);
hipError_t hipMemcpy2D(void *, size_t pitch, const void *, size_t, size_t width, size_t height, hipMemcpyKind);
hipError_t hipMemset(void *, int, size_t);
hipError_t hipMemsetAsync(void *, int, size_t, hipStream_t = 0);

hipError_t hipStreamCreate(hipStream_t *);
hipError_t hipStreamCreateWithFlags(hipStream_t *, unsigned);
hipError_t hipStreamDestroy(hipStream_t);
hipError_t hipStreamQuery(hipStream_t);
hipError_t hipStreamSynchronize(hipStream_t);
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned flags = 0);
hipError_t hipStreamAddCallback(hipStream_t, void (*)(hipStream_t, hipError_t, void *), void *, unsigned flags);

hipError_t hipEventCreate(hipEvent_t *);
hipError_t hipEventDestroy(hipEvent_t);
hipError_t hipEventRecord(hipEvent_t, hipStream_t = 0);
hipError_t hipEventSynchronize(hipEvent_t);
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t, hipEvent_t);

hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *);
hipError_t hipGraphInstantiate(hipGraphExec_t *, hipGraph_t, hipGraphNode_t *, char *, size_t);
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t);
hipError_t hipGraphExecDestroy(hipGraphExec_t);
hipError_t hipGraphDestroy(hipGraph_t);
}

template <class T> hipError_t hipMalloc(T **memory, size_t bytes) { return hipMalloc((void **)memory, bytes); }
template <class T> hipError_t hipHostMalloc(T **memory, size_t bytes, unsigned flags = 0) {
  return hipHostMalloc((void **)memory, bytes, flags);
}
