/* The least that any recorder must do: read the time at each end of a range. */
#include <stdint.h>
#include <x86intrin.h>

static __thread volatile uint64_t latest __attribute__((tls_model("initial-exec")));

int roctxRangePushA(const char *name) { return (void)name, latest = __rdtsc(), 0; }
int roctxRangePop(void) { return latest = __rdtsc(), 0; }
