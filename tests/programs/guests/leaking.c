// Makes 100 ranges, and leaks 1,234 bytes on a thread whose stack is then gone.
#include "emit_ranges.h"
#include <pthread.h>

static void *leak(void *unused) {
    void *volatile memory = malloc(1234);
    memory = NULL;
    return ranges("work", 100), unused;
}

int main(void) {
    pthread_t thread;
    return pthread_create(&thread, NULL, leak, NULL) || pthread_join(thread, NULL);
}
