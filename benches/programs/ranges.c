/* Makes ROCTx ranges.   ranges SHAPE COUNT [THREADS] [timed]
 *
 * SHAPE   repeated   eight names in turn
 *         numbered   a new name of 55 bytes each time, with a counter in it
 *         distinct   the same with letters for digits, so that a report cannot group them
 *         nested     each range inside the one before
 *
 * Each thread makes COUNT ranges, after one that is not timed. It prints the threads' CPU time for a range and
 * the process's peak memory; with `timed`, also the wall time that 99.99% of ranges stay under. */
#define _GNU_SOURCE
#include <pthread.h>
#include <roctx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { NAMES = 64, NAME_BYTES = 55, DIGITS = 10, BUCKET_NS = 50, BUCKETS = 20000 };

static const char *const REPEATED[8] = {"forward",   "backward",      "optimizer step", "load batch",
                                        "attention", "layer_norm 12", "all_reduce",     "aten::addmm"};
static const char *shape;
static long count;
static int is_timed;
static pthread_barrier_t barrier;
static long histogram[BUCKETS];

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline void count_up(char *name, char zero) {
  for (char *digit = name + NAME_BYTES - 1; ++*digit > zero + 9; digit--) *digit = zero;
}

static inline void range(const char *name) {
  const long start = is_timed ? now(CLOCK_MONOTONIC) : 0;
  roctxRangePushA(name);
  roctxRangePop();
  if (!is_timed) return;
  const long bucket = (now(CLOCK_MONOTONIC) - start) / BUCKET_NS;
  histogram[bucket < BUCKETS ? bucket : BUCKETS - 1]++;
}

/* A name is changed well before its turn, or reading it would wait for that store and time the CPU's
 * store forwarding, whatever the recorder. */
static void new_names(char zero) {
  char names[NAMES][64] = {0};
  for (int i = 0; i < NAMES; i++) {
    snprintf(names[i], sizeof names[i], "aten::convolution_backward, seq = %c%c, op_id = ", zero + i / 10, zero + i % 10);
    memset(names[i] + NAME_BYTES - DIGITS, zero, DIGITS);
  }
  for (unsigned long i = 0; i < (unsigned long)count; i++) {
    range(names[i % NAMES]);
    count_up(names[i % NAMES], zero);
  }
}

static void *work(void *spent) {
  roctxRangePushA("warm-up");
  roctxRangePop();
  pthread_barrier_wait(&barrier);
  const long start = now(CLOCK_THREAD_CPUTIME_ID);
  if (!strcmp(shape, "repeated")) {
    for (unsigned long i = 0; i < (unsigned long)count; i++) range(REPEATED[i % 8]);
  } else if (!strcmp(shape, "nested")) {
    for (long i = 0; i < count; i++) roctxRangePushA(REPEATED[i % 8]);
    for (long i = 0; i < count; i++) roctxRangePop();
  } else {
    new_names(strcmp(shape, "numbered") ? 'g' : '0');
  }
  *(long *)spent = now(CLOCK_THREAD_CPUTIME_ID) - start;
  /* A thread that ended early would leave its buffers to the others. */
  pthread_barrier_wait(&barrier);
  return NULL;
}

static long peak_bytes(void) {
  FILE *status = fopen("/proc/self/status", "r");
  long kib = 0;
  for (char line[256]; fgets(line, sizeof line, status) && sscanf(line, "VmHWM: %ld", &kib) != 1;) {}
  return kib * 1024;
}

static long tail_ns(void) {
  int bucket = BUCKETS;
  for (long slower = 0; bucket > 0 && slower * 10000 <= count;) slower += histogram[--bucket];
  return (bucket + 1L) * BUCKET_NS;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  shape = argv[1], count = atol(argv[2]), is_timed = argc > 4;
  const int threads = argc > 3 ? atoi(argv[3]) : 1;
  pthread_t ids[threads];
  long spent[threads], total = 0;
  pthread_barrier_init(&barrier, NULL, threads);
  for (int i = 1; i < threads; i++)
    if (pthread_create(&ids[i], NULL, work, &spent[i])) return 1;
  work(&spent[0]);
  for (int i = 1; i < threads; i++) pthread_join(ids[i], NULL);
  for (int i = 0; i < threads; i++) total += spent[i];
  printf("thread_cpu_ns=%.2f peak_bytes=%ld", (double)total / threads / (count ? count : 1), peak_bytes());
  if (is_timed) printf(" tail_ns=%ld", tail_ns());
  puts("");
}
