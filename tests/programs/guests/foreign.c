// For builds with other C libraries. It shows what it was told to preload, and ends with a status of its own.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    const char *preload = getenv("LD_PRELOAD");
    printf("preloading %s\n", preload ? preload : "nothing");
    return 3;
}
