// Programs for time windows.
//   window_marks marks COUNT   a mark every 10 ms; prints each one's number and the boot time before and after it
//   window_marks spin MS       the same, for every 10 ms of CPU time, after a sleep that must not count
//   window_marks steps         ranges "step 0" to "step 59", each with a range inside and a mark after it
//   window_marks started       the same with start and stop
//   window_marks family        steps; a child that is there from the start marks before each, and one forked in step 2 in each
//   window_marks obey          for each line of stdin: "pause", "resume", or else a mark; then it prints the line
#include <roctx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static long long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void mark(int number) {
    char text[32];
    sprintf(text, "%d", number);
    long long before = now(CLOCK_BOOTTIME);
    roctxMark(text);
    printf("%d %lld %lld\n", number, before, now(CLOCK_BOOTTIME));
}

// Forks a child that makes a mark for each number that it is sent.
static int marker(const char *name) {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork()) return close(ends[1]), ends[0];
    close(ends[0]);
    for (char number, text[32]; read(ends[1], &number, 1) == 1; write(ends[1], &number, 1))
        sprintf(text, "%s %d", name, number), roctxMark(text);
    _exit(0);
}

static void have_marked(int child, char number) { write(child, &number, 1), read(child, &number, 1); }

int main(int argc, char **argv) {
    char text[64];
    int count = argc > 2 ? atoi(argv[2]) : 0, is_started = !strcmp(argv[1], "started");
    if (!strcmp(argv[1], "marks"))
        for (int number = 0; number < count; number++) mark(number), usleep(10000);
    if (!strcmp(argv[1], "spin")) {
        usleep(400000);
        for (int number = 0; number < count / 10; mark(number++))
            while (now(CLOCK_PROCESS_CPUTIME_ID) < (number * 10 + 5) * 1000000LL) {}
    }
    if (!strcmp(argv[1], "steps") || is_started) {
        roctxRangePush("training");
        for (int step = 0; step < 60; step++) {
            sprintf(text, "step %d", step);
            roctx_range_id_t id = is_started ? roctxRangeStart(text) : (roctx_range_id_t)roctxRangePush(text);
            roctxRangePush("forward"), roctxRangePop();
            is_started ? roctxRangeStop(id) : (void)roctxRangePop();
            roctxMark("between");
        }
        roctxRangePop();
    }
    if (!strcmp(argv[1], "family"))
        for (int step = 0, early = marker("early"), late = 0; step < 6; step++) {
            have_marked(early, step);
            sprintf(text, "step %d", step), roctxRangePush(text);
            if (step == 2) late = marker("late");
            if (late) have_marked(late, step);
            roctxRangePop();
        }
    if (!strcmp(argv[1], "obey"))
        while (scanf("%63s", text) == 1) {
            if (!strcmp(text, "pause")) roctxProfilerPause(0);
            else if (!strcmp(text, "resume")) roctxProfilerResume(0);
            else roctxMark(text);
            puts(text), fflush(stdout);
        }
    return 0;
}
