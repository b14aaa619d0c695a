// ending HOW [COUNT]: emits COUNT ranges named "work", and ends in that way.
#include "emit_ranges.h"
#include <signal.h>

int main(int argc, char **argv) {
    const char *how = argv[1];
    ranges("work", argc > 2 ? atol(argv[2]) : 12345);
    if (!strcmp(how, "return")) return 0;
    if (!strcmp(how, "wait")) {
        say("ready");
        wait_for_file("go");
        ranges("later", 100000);
        say("done");
        return 0;
    }

    roctxRangePushA("outer");
    roctxRangePushA("inner");
    if (!strcmp(how, "exit")) exit(3);
    if (!strcmp(how, "_exit")) _exit(4);
    if (!strcmp(how, "abort")) abort();
    if (!strcmp(how, "segv")) *(volatile int *)0 = 1;
    if (!strcmp(how, "term")) raise(SIGTERM);
    if (!strcmp(how, "kill")) raise(SIGKILL);
    if (!strcmp(how, "exec")) execl("/bin/sh", "sh", "-c", "exit 5", NULL);
    CHECK(!strcmp(how, "hang"));
    dprintf(1, "pid %d ready\n", getpid());
    for (;;) pause();
}
