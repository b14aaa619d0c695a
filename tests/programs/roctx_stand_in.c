// Stands in for librocprofiler-sdk-roctx, or for a wheel's renamed copy: no symbol versions, no tracer slot.
// It says on stdout what reaches it, as a tool behind the real one would learn.
#include <stdint.h>
#include <stdio.h>

static __thread int level;
static uint64_t last_id;

void roctxMarkA(const char *message) { printf("mark %s\n", message); }
int roctxRangePushA(const char *message) { return printf("push %s\n", message), level++; }
int roctxRangePop(void) { return puts("pop"), level ? --level : -1; }
uint64_t roctxRangeStartA(const char *message) { return printf("start %s\n", message), ++last_id; }
void roctxRangeStop(uint64_t id) { printf("stop %d\n", (int)id); }
