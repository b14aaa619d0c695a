// A library of the user's own, for LD_PRELOAD or LD_AUDIT. It says so when it is in the program "ending".
#include "emit_ranges.h"
#include <errno.h>

static int is_audit_library;

unsigned la_version(unsigned version) {
    is_audit_library = 1;
    return version;
}

static void say_if_in_program(const char *line) {
    char path[4096] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0 && !strcmp(basename(path), "ending")) say(line);
}

void la_preinit(void *cookie) { say_if_in_program("audited"); }

__attribute__((destructor)) static void at_end(void) {
    if (!is_audit_library) say_if_in_program("preloaded");
}
