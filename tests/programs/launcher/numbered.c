// numbered COUNT: emits ranges named "n 0", "n 1" and so on, so that a test can tell which were kept.
#include "emit_ranges.h"

int main(int argc, char **argv) {
    char name[32];
    for (long number = 0, count = atol(argv[1]); number < count; number++) {
        sprintf(name, "n %ld", number);
        ranges(name, 1);
    }
    say("done");
    return 0;
}
