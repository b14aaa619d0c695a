// Spends 100 ms of CPU time outside a range and 100 ms inside it, with pauses around the range's edges.
#include "emit_ranges.h"
#include "burn.h"

FRAME static void outside(void) { BURN(100); }
FRAME static void inside(void) { BURN(101); }

int main(void) {
    outside();
    usleep(20000), roctxRangePushA("work"), usleep(20000);
    inside();
    usleep(20000), roctxRangePop();
}
