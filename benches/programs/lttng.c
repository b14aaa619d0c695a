/* A library to preload: each end of a range is an LTTng-UST event. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

int roctxRangePushA(const char *name) {
  lttng_ust_tracepoint(bench, push, name);
  return 0;
}

int roctxRangePop(void) {
  lttng_ust_tracepoint(bench, pop);
  return 0;
}
