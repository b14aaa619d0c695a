/* What every HIP test program uses. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "mini_hip.h"

#define HIP(call)                                                              \
  do {                                                                         \
    if (hipError_t error = (call)) {                                           \
      fprintf(stderr, "FAIL line %d: %s\n", __LINE__, hipGetErrorName(error)); \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

/* On the emulator, a kernel with "planted" in its name takes as many nanoseconds as its first argument, a
 * uint64_t, says (use multiples of 10). With this value it never ends. */
#define FOREVER UINT64_MAX
