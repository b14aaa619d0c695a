/* Prints CLOCK_MONOTONIC as main begins, and the shortest time that it took to run a child.
 *
 * start [CHILDREN] */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

extern char **environ;

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv) {
  const long began = now();
  long shortest = 0;
  for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--) {
    char *command[] = {"/bin/true", NULL};
    const long start = now();
    pid_t child;
    int status;
    if (posix_spawn(&child, command[0], NULL, NULL, command, environ) || waitpid(child, &status, 0) < 0 || status)
      return 1;
    const long took = now() - start;
    if (!shortest || took < shortest) shortest = took;
  }
  printf("main_ns=%ld child_ns=%ld\n", began, shortest);
}
