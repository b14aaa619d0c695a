/* The least that any tracer of HIP costs: it accepts every call and device record, and does nothing.
 * HSA_TOOLS_LIB names it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

enum { API_DOMAIN = 3 };

struct call {
  uint64_t correlation_id;
  char arguments_and_scratch[1528];
  void (*enter)(uint32_t, struct call *), (*leave)(uint32_t, struct call *);
};

static void ignore(uint32_t operation, struct call *call) { (void)operation, (void)call; }

static int accept_all(uint32_t domain, uint32_t operation, struct call *call) {
  (void)operation;
  if (domain == API_DOMAIN) call->correlation_id = 1, call->enter = call->leave = ignore;
  return 0;
}

bool OnLoad(void) {
  void (*subscribe)(typeof(accept_all) *) = dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback");
  subscribe(accept_all);
  return true;
}
