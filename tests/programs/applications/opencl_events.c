/* Ten OpenCL kernels whose grids end in a partial workgroup. It prints how long OpenCL's own events say they took. */
#include <stdint.h>
#include <stdio.h>

int clGetPlatformIDs(unsigned, void **, unsigned *), clGetDeviceIDs(void *, uint64_t, unsigned, void **, unsigned *);
void *clCreateContext(void *, unsigned, void **, void *, void *, int *);
void *clCreateCommandQueue(void *, void *, uint64_t, int *), *clCreateKernel(void *, const char *, int *);
void *clCreateProgramWithSource(void *, unsigned, const char **, size_t *, int *);
int clBuildProgram(void *, unsigned, void **, const char *, void *, void *);
int clEnqueueNDRangeKernel(void *, void *, unsigned, size_t *, size_t *, size_t *, unsigned, void **, void **);
int clWaitForEvents(unsigned, void **), clReleaseEvent(void *);
int clGetEventProfilingInfo(void *, unsigned, size_t, uint64_t *, size_t *);

enum { DEVICE_TYPE_GPU = 4, QUEUE_PROFILING = 2, COMMAND_START = 0x1282, COMMAND_END };
#define CL(call) if (call) return fprintf(stderr, "FAIL line %d\n", __LINE__), 1

int main(void) {
  const char *source = "kernel void ragged() {}";
  void *platform, *device, *event;
  CL(clGetPlatformIDs(1, &platform, NULL));
  CL(clGetDeviceIDs(platform, DEVICE_TYPE_GPU, 1, &device, NULL));
  void *context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  void *queue = clCreateCommandQueue(context, device, QUEUE_PROFILING, NULL);
  void *program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  CL(clBuildProgram(program, 1, &device, "-cl-std=CL2.0", NULL, NULL));
  void *kernel = clCreateKernel(program, "ragged", NULL);
  for (size_t launch = 1; launch <= 10; launch++) {
    uint64_t start, end;
    CL(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){100 * launch, 7}, (size_t[]){64, 2}, 0, NULL, &event));
    CL(clWaitForEvents(1, &event));
    CL(clGetEventProfilingInfo(event, COMMAND_START, sizeof start, &start, NULL));
    CL(clGetEventProfilingInfo(event, COMMAND_END, sizeof end, &end, NULL));
    CL(clReleaseEvent(event));
    printf("%lu us\n", (end - start + 500) / 1000);
  }
}
