// Has ROCTx's names, and opens the library REAL when it is first called, as lazy-loading stubs do.
#include <dlfcn.h>
#include <stdint.h>

#define NEXT(name) ((__typeof__(&name))dlsym(dlopen(REAL, RTLD_NOW), #name))

void roctxMarkA(const char *message) { NEXT(roctxMarkA)(message); }
int roctxRangePushA(const char *message) { return NEXT(roctxRangePushA)(message); }
int roctxRangePop(void) { return NEXT(roctxRangePop)(); }
uint64_t roctxRangeStartA(const char *message) { return NEXT(roctxRangeStartA)(message); }
void roctxRangeStop(uint64_t id) { NEXT(roctxRangeStop)(id); }
