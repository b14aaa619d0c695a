/* hsa_producer CODE_OBJECT STEP...: fills a queue of 64 slots by hand, in right ways and wrong ones.
 *
 *   reserve=N   raises the write index by N
 *   raise=N     the same in memory, without HSA
 *   peek=0      prints the write index that the GPU sees
 *   write=I     writes a kernel to slot I, with a grid of 128 x 6 x 1 in workgroups of 64 x 2 x 1
 *   extended=I  the same as an extended dispatch, with 5 x 3 x 2 clusters of 2 x 1 x 4 workgroups
 *   ring=I      stores I in the doorbell
 *   wait=I      waits for that kernel, and prints when it was written, started, ended and was seen to have ended
 *   look=I      sleeps for 0.2 s, and prints whether that kernel has run
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "mini_hsa.h"

enum { SLOTS = 64, WRITE_INDEX_WORD = 7, SYMBOL_KERNEL_OBJECT = 22, SYSTEM_TIMESTAMP = 2, PROFILE_FULL = 1 };

static struct queue *queue;
static uint64_t kernel, written_at[SLOTS];
static handle gpu, done[SLOTS];

static uint64_t now(void) {
  uint64_t ns;
  HSA(hsa_system_get_info(SYSTEM_TIMESTAMP, &ns));
  return ns;
}

static void write_kernel(int slot, int is_extended) {
  struct packet packet = {INVALID, 3, {64, 2, 1}, .grid = {128, 6, 1}, .kernel = kernel, .completion = done[slot]};
  if (is_extended) packet.setup = EXTENDED_DISPATCH, packet.clusters = (typeof(packet.clusters)){5, 3, 2, {2, 1, 4}};
  written_at[slot] = now();
  queue->ring[slot] = packet;
  __atomic_store_n(&queue->ring[slot].header, is_extended ? VENDOR : KERNEL, __ATOMIC_RELEASE);
}

static void wait_for_kernel(int slot) {
  uint64_t times[2];
  wait_for_zero(done[slot]);
  HSA(hsa_amd_profiling_get_dispatch_time(gpu, done[slot], times));
  printf("times %ld %ld %ld %ld\n", written_at[slot], times[0], times[1], now());
}

static void take_step(const char *step, int number) {
  volatile uint64_t *write_index = (uint64_t *)queue + WRITE_INDEX_WORD;
  if (!strcmp(step, "reserve")) hsa_queue_add_write_index_screlease(queue, number);
  else if (!strcmp(step, "raise")) *write_index += number;
  else if (!strcmp(step, "peek")) printf("index %lu\n", *write_index);
  else if (!strcmp(step, "write")) write_kernel(number, 0);
  else if (!strcmp(step, "extended")) write_kernel(number, 1);
  else if (!strcmp(step, "ring")) hsa_signal_store_screlease(queue->doorbell, number);
  else if (!strcmp(step, "wait")) wait_for_kernel(number);
  else if (!strcmp(step, "look")) usleep(200000), puts(hsa_signal_load_scacquire(done[number]) ? "waiting" : "done");
  else exit(2);
}

int main(int count, char **arguments) {
  handle agents[16] = {0}, reader, executable, symbol;
  HSA(hsa_init());
  HSA(hsa_iterate_agents(append, agents));
  gpu = agents[1];
  HSA(hsa_code_object_reader_create_from_file(open(arguments[1], O_RDONLY), &reader));
  HSA(hsa_executable_create_alt(PROFILE_FULL, 0, NULL, &executable));
  HSA(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  HSA(hsa_executable_freeze(executable, NULL));
  HSA(hsa_executable_get_symbol_by_name(executable, "by_hand.kd", &gpu, &symbol));
  HSA(hsa_executable_symbol_get_info(symbol, SYMBOL_KERNEL_OBJECT, &kernel));
  HSA(hsa_queue_create(gpu, SLOTS, 0, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  HSA(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  for (int slot = 0; slot < SLOTS; slot++) HSA(hsa_signal_create(1, 0, NULL, &done[slot]));

  for (int i = 2; i < count; i++) {
    const char *step = strsep(&arguments[i], "=");
    take_step(step, atoi(arguments[i]));
  }

  HSA(hsa_queue_destroy(queue));
  for (int slot = 0; slot < SLOTS; slot++) HSA(hsa_signal_destroy(done[slot]));
  HSA(hsa_executable_destroy(executable));
  HSA(hsa_code_object_reader_destroy(reader));
  return hsa_shut_down();
}
