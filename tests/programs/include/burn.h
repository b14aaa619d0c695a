/* Spends a known amount of CPU time in the function that uses it. */
#pragma once
#include <stdint.h>
#include <time.h>

/* Keeps a function from being inlined, copied, or merged with one that has the same code. */
#define FRAME __attribute__((noipa))

static inline double thread_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

/* Each step waits for the one before, so it takes as long wherever its code lies. */
#define STEPS(count)                                       \
  for (uint64_t step = 0, x = 3; step < (count); step++) { \
    x = x * x + step;                                      \
    __asm__ volatile("" : "+r"(x));                        \
  }

/* Reads the clock seldom: on a busy machine, each reading may end the thread's turn just before a tick. */
#define BURN(ms) \
  for (const double until = thread_ms() + (ms); thread_ms() < until;) STEPS((ms) < 100 ? 200000u : 8000000u)
