// A stand-in for librocprofiler-register.so.0. If a tool is present, it passes a runtime's tables to the SDK.
// Like the releases up to ROCm 7.2, it knows the SDK only by its name without a version.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SDK "librocprofiler-sdk.so"
#define ENTRY "rocprofiler_set_api_table"
enum { SUCCESS, NO_TOOLS };

static void* open_sdk(void) {
    void* sdk = dlopen(SDK, RTLD_GLOBAL | RTLD_LAZY);
    Dl_info self;
    char copy[PATH_MAX], beside[PATH_MAX];
    if (sdk || !dladdr(open_sdk, &self)) return sdk;
    snprintf(beside, sizeof beside, "%s/" SDK, dirname(strcpy(copy, self.dli_fname)));
    return dlopen(beside, RTLD_GLOBAL | RTLD_LAZY);
}

int rocprofiler_register_library_api_table(const char* name, uint32_t (*version_of)(void), uint32_t version,
                                           void** tables, uint64_t count, uint64_t* id) {
    if (!getenv("ROCP_TOOL_LIBRARIES") && !getenv("ROCPROFILER_REGISTER_FORCE_LOAD")) return NO_TOOLS;
    int (*receive)(const char*, uint64_t, uint64_t, void**, uint64_t) =
        dlsym(RTLD_DEFAULT, ENTRY) ?: dlsym(open_sdk(), ENTRY);
    if (!receive) fputs("stand-in: " ENTRY " not found. Tried to dlopen " SDK "\n", stderr), abort();
    return receive(name, version, 0, tables, count) ? abort(), 0 : SUCCESS;
}
