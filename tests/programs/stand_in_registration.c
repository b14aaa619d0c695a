// What AMD's builds of ROCr do before they load any tool, and the builds of the tests do not: offer HSA's table to
// rocprofiler-register. This library does it for them, as the first entry of HSA_TOOLS_LIB.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int rocprofiler_register_library_api_table(const char* name, uint32_t (*version_of)(void), uint32_t version,
                                           void** tables, uint64_t count, uint64_t* id);

static uint32_t version(void) { return 11500; }

bool OnLoad(void* table) {
    uint64_t id = 0;
    bool was_taken = !rocprofiler_register_library_api_table("hsa", version, version(), &table, 1, &id);
    const char* wanted = getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS");
    if (was_taken && strchr(getenv("HSA_TOOLS_LIB"), ' ') && (!wanted || strcmp(wanted, "1"))) {
        fputs("stand-in: AMD's ROCr would now skip the other tools of HSA_TOOLS_LIB\n", stderr);
        abort();
    }
    return true;
}
