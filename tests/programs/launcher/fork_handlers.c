// A library's constructor runs before the profiler's, so these handlers run while it is in the middle of a fork.
#include <pthread.h>
#include <roctx.h>

void (*first_in_child)(void);

static void prepare(void) { roctxNameOsThread("parent"), roctxRangePush("forking"); }
static void in_parent(void) { roctxRangePop(); }

static void in_child(void) {
    first_in_child();
    roctxRangePush("handler"), roctxRangePop(), roctxNameOsThread("child");
}

__attribute__((constructor)) static void install(void) { pthread_atfork(prepare, in_parent, in_child); }
