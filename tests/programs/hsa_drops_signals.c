/* An HSA tool that comes first, and takes the signal out of the first 40 kernels as they are published. To the tools after
 * it, that is a GPU which has read those packets before they had one. */
#include <stdbool.h>

#include "mini_hsa.h"

enum { HEADER_WORDS = 2, STORE_WRITE_INDEX = 16 };

static void (*next)(struct queue *, uint64_t);
static int dropped;

static void publish(struct queue *queue, uint64_t index) {
  struct packet *last = &queue->ring[(index - 1) % queue->size];
  if ((last->header & 0xff) == KERNEL && dropped++ < 40) last->completion = 0;
  next(queue, index);
}

bool OnLoad(void ***tables) {
  void **entry = &tables[2][HEADER_WORDS + STORE_WRITE_INDEX];
  next = *entry, *entry = publish;
  return true;
}
