/* A library that works in a function called NAME. With POOL, it starts a thread before the program does. */
#include <pthread.h>

#include "burn.h"

static FRAME void NAME(double ms) { BURN(ms) }

FRAME int work(double ms) {
  NAME(ms);
  return 0;
}

#ifdef POOL
static pthread_t thread;
static pthread_barrier_t barrier;

static void* pool(void* unused) {
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  work(200);
  return unused;
}

__attribute__((constructor)) static void start(void) {
  pthread_barrier_init(&barrier, NULL, 2);
  pthread_create(&thread, NULL, pool, NULL);
  pthread_barrier_wait(&barrier);
}

__attribute__((destructor)) static void finish(void) {
  pthread_barrier_wait(&barrier);
  pthread_join(thread, NULL);
}
#endif
