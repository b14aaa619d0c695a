/* An HSA tool that comes first, and on request puts ROCr's own functions back for everything that submits work. To the
 * tools after it, that is a runtime which reaches the GPU in a way that they do not know. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct table {
  uint32_t major, bytes, step, padding;
};

static struct table *tables[2];
static char originals[2][4096];

bool OnLoad(struct table **all) {
  for (int i = 0; i < 2; i++) tables[i] = all[2 + i], memcpy(originals[i], tables[i], tables[i]->bytes);
  return true;
}

void bypass_all_tools(void) {
  for (int i = 0; i < 2; i++) memcpy(tables[i], originals[i], tables[i]->bytes);
}
