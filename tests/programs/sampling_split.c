/* Splits its time 3:1 between two functions, and prints the CPU and wall milliseconds that it took.
 * The argument is the number of rounds, each of about 40 ms. */
#include <stdio.h>
#include <stdlib.h>

#include "burn.h"

FRAME void heavy(void) { STEPS(21000000) }
FRAME void light(void) { STEPS(7000000) }

FRAME void one_round(void) {
  volatile char locals[500] = {0};
  heavy();
  light();
  locals[0]++;
}

static double wall_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char** argv) {
  const double cpu = thread_ms(), wall = wall_ms();
  for (int round = argc > 1 ? atoi(argv[1]) : 50; round > 0; round--) one_round();
  printf("%.2f %.2f\n", thread_ms() - cpu, wall_ms() - wall);
}
