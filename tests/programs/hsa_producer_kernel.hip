// Device code for hsa_producer.c.
#include "hip_test.h"

extern "C" __global__ void by_hand() {}
