// For C programs that emit ranges.
#pragma once
#define _GNU_SOURCE
#include <roctx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), _exit(99)))

static inline void ranges(const char *name, long count) {
    while (count-- > 0) {
        roctxRangePushA(name);
        roctxRangePop();
    }
}

static inline void say(const char *line) { dprintf(1, "%s\n", line); }

static inline void wait_for_file(const char *path) {
    while (access(path, F_OK) != 0) usleep(2000);
}
