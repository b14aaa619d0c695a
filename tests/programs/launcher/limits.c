// limits WHAT COUNT: goes far beyond what programs usually do with ranges.
#include "emit_ranges.h"
#include <pthread.h>
#include <semaphore.h>

static long count, paused;

// As a server does: COUNT requests, of which 1,000 are in flight.
static void overlap(void) {
    static roctx_range_id_t ids[1000];
    for (long i = 0; i < count + 1000; i++) {
        if (i >= 1000) roctxRangeStop(ids[i % 1000]);
        if (i < count) ids[i % 1000] = roctxRangeStartA("request");
    }
}

// COUNT requests are started, and then stopped in order, each after one range of work.
static void all_at_once(void) {
    roctx_range_id_t *ids = calloc(count, sizeof *ids);
    for (long i = 0; i < count; i++) ids[i] = roctxRangeStartA("request");
    for (long i = 0; i < count; i++) ranges("work", 1), roctxRangeStop(ids[i]);
    ranges("after", 1);
}

static void lasting(void) {
    roctxRangePushA("never popped");
    roctx_range_id_t started = roctxRangeStartA("started");
    roctxRangePushA("outer");
    ranges("short", 1);
    usleep(100000);
    ranges("work", count);
    roctxRangePop();
    roctxRangeStop(started);
}

static void *pause_and_stay(void *answered) {
    paused += roctxProfilerPause(gettid()) == 0;
    sem_post(answered);
    for (;;) pause();
}

static void pause_threads(void) {
    static sem_t answered;
    pthread_attr_t small;
    pthread_t thread;
    CHECK(sem_init(&answered, 0, 0) == 0 && pthread_attr_init(&small) == 0);
    CHECK(pthread_attr_setstacksize(&small, 48 << 10) == 0);
    for (long i = 0; i < count; i++) {
        CHECK(pthread_create(&thread, &small, pause_and_stay, &answered) == 0 && sem_wait(&answered) == 0);
    }
    printf("%ld\n", paused);
}

static void *take_over(void *id) {
    roctxRangeStop(*(roctx_range_id_t *)id);
    ranges("work", count);
    return NULL;
}

int main(int argc, char **argv) {
    const char *what = argv[1];
    count = atol(argv[2]);
    if (!strcmp(what, "overlap")) overlap();
    if (!strcmp(what, "at-once")) all_at_once();
    if (!strcmp(what, "lasting")) lasting();
    if (!strcmp(what, "unstopped")) for (long i = 0; i < count; i++) roctxRangeStartA("request");
    if (!strcmp(what, "unpopped")) for (long i = 0; i < count; i++) roctxRangePushA("request"), ranges("work", 1);
    if (!strcmp(what, "deep")) {
        for (long i = 0; i < count; i++) roctxRangePushA("request");
        for (long i = 0; i < count; i++) roctxRangePop();
    }
    if (!strcmp(what, "name")) ranges(memset(calloc(count + 1, 1), 'n', count), 1);
    if (!strcmp(what, "pause")) pause_threads();
    if (!strcmp(what, "handed")) {
        roctx_range_id_t id = roctxRangeStartA("handed over");
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, take_over, &id) == 0 && pthread_join(thread, NULL) == 0);
    }
    return 0;
}
