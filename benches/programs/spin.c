/* Computes in two functions, and prints the CPU time that it took.   spin ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline __attribute__((always_inline)) void steps(long count) {
  for (unsigned long state = 1; count > 0; count--) {
    state = state * 6364136223846793005 + 1;
    __asm__ volatile("" : "+r"(state));
  }
}

__attribute__((noipa)) static void heavy(void) { steps(750000); }
__attribute__((noipa)) static void light(void) { steps(250000); }

static long cpu_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv) {
  const long start = cpu_ns();
  for (long round = argc > 1 ? atol(argv[1]) : 0; round > 0; round--) heavy(), light();
  printf("thread_cpu_ns=%ld\n", cpu_ns() - start);
}
