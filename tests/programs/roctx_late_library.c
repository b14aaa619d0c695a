// With -DLIBRARY: a library that uses the new ROCTx, and whose constructor waits for a thread that makes a mark.
// Otherwise, a program that opens it.
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static void in_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, work, argument) == 0 && pthread_join(thread, NULL) == 0);
}

#ifdef LIBRARY
void roctxMarkA(const char *);

void *mark(void *text) {
    roctxMarkA(text);
    return NULL;
}

__attribute__((constructor)) static void start(void) { in_thread(mark, "loading"); }
#else
int main(int argc, char **argv) {
    assert(argc == 2);
    alarm(30);
    in_thread((void *(*)(void *))dlsym(dlopen(argv[1], RTLD_NOW), "mark"), "loaded");
}
#endif
