// A library that makes ranges in its constructor and its destructor, around all of the profiler's own.
#include <roctx.h>

__attribute__((constructor)) static void construct(void) { roctxRangePush("constructor"), roctxRangePop(); }
__attribute__((destructor)) static void destruct(void) { roctxRangePush("destructor"), roctxRangePop(); }
