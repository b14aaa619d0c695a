// Prints the number of each signal that it gets, and ends after SIGRTMAX. With an argument, it leaves its group.
#include "emit_ranges.h"
#include <signal.h>

int main(int argc, char **argv) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (argc > 1) CHECK(setpgid(0, 0) == 0);
    ranges("work", 1000);
    say("ready");
    for (int signal; (signal = sigwaitinfo(&all, NULL)) != SIGRTMAX;)
        if (signal > 0) dprintf(1, "got %d\n", signal);
    return 0;
}
