// A library whose constructor waits for a thread, as thread pools and GPU runtimes do. It makes 100 ranges.
#include "emit_ranges.h"
#include "burn.h"
#include <dlfcn.h>
#include <pthread.h>

FRAME static void *in_pool(void *unused) {
    ranges("work", 99);
    BURN(200);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, in_pool, NULL) && !pthread_join(thread, NULL));
    int (*push)(const char *) = dlsym(dlopen("libroctx64.so.4", RTLD_NOW), "roctxRangePushA");
    CHECK(push("work") == 0 && roctxRangePop() == 0);
}
