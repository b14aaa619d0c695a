// Stands in for a HIP release that does not exist yet, over the real HSA runtime: it reports to the
// tracer through a structure of another size. With -DOPAQUE the hooks are called from another function, where
// they cannot be found. Whatever the tracer leaves unwritten is poison.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct Call {
  uint64_t id, phase;
  char arguments[ARGUMENT_BYTES];
  void (*enter)(uint32_t, Call*), (*leave)(uint32_t, Call*);
};

static int (*volatile tracer)(int, uint32_t, void*);
static __thread volatile uint64_t correlation_id __attribute__((tls_model("initial-exec")));

#ifdef OPAQUE
__attribute__((noipa))
#else
__attribute__((always_inline)) inline
#endif
static void run_hook(void (*Call::*hook)(uint32_t, Call*), uint32_t id, Call& call) {
  if (call.*hook) (call.*hook)(id, &call);
}

template <uint32_t id> static int traced(int* output, int value) {
  Call call;
  memset(&call, 0x55, sizeof call);
  const bool is_accepted = tracer && tracer(3, id, &call) == 0;
  if (is_accepted) correlation_id = call.id, run_hook(&Call::enter, id, call);
  *(volatile int*)output = value;
  if (is_accepted) run_hook(&Call::leave, id, call);
  return 0;
}

extern "C" {
void hipRegisterTracerCallback(int (*callback)(int, uint32_t, void*)) { tracer = callback; }
const char* hipApiName(uint32_t id) {
  return id == 1 ? "hipRuntimeGetVersion" : id == 2 ? "hipGetDeviceCount" : id == 700 ? "hipBrandNew" : "unknown";
}
int hipRuntimeGetVersion(int* version) { return traced<1>(version, 120300000); }
int hipGetDeviceCount(int* count) { return traced<2>(count, 0); }
int hipBrandNew(int* output) { return traced<700>(output, 42); }

#define NEVER_CALLED(name) void name() { abort(); }
NEVER_CALLED(hipGetStreamDeviceId) NEVER_CALLED(hipDeviceGetPCIBusId) NEVER_CALLED(hipDeviceGetUuid)
NEVER_CALLED(hipPeekAtLastError) NEVER_CALLED(hipGraphGetNodes) NEVER_CALLED(hipGraphNodeGetType)
}
