/* Lets programs written for ROCm's header compile where there is no ROCm. */
#include "../mini_hip.h"
