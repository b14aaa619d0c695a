// Serves four requests: when a file of the name of one appears, it emits 100 ranges of that name and says it.
#include "emit_ranges.h"

int main(void) {
    const char *names[] = {"first", "second", "third", "fourth"};
    say("ready");
    for (int i = 0; i < 4; i++) {
        wait_for_file(names[i]);
        ranges(names[i], 100);
        say(names[i]);
    }
    return 0;
}
