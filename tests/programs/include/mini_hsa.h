/* As much of HSA's interface as the test programs use, for C. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define HSA(call) ((call) ? (fprintf(stderr, "FAIL %s line %d\n", __FILE__, __LINE__), exit(1)) : (void)0)

typedef uint64_t handle;

struct queue {
  uint32_t type, features;
  struct packet *ring;
  handle doorbell;
  uint32_t size;
};

enum { VENDOR, INVALID, KERNEL, BARRIER_AND };
enum { EXTENDED_DISPATCH = 3 };

struct packet {
  uint16_t header, setup, workgroup[3], reserved;
  union {
    uint32_t grid[3];
    struct { uint32_t x; uint16_t y, z; uint8_t size[3]; } clusters;
  };
  uint32_t scratch, lds;
  uint64_t kernel;
  void *arguments;
  uint64_t unused;
  handle completion;
};

int hsa_init(void), hsa_shut_down(void), hsa_iterate_agents(int (*)(handle, void *), void *);
int hsa_system_get_info(int, void *);
int hsa_amd_agent_iterate_memory_pools(handle, int (*)(handle, void *), void *);
int hsa_amd_memory_pool_allocate(handle, size_t, uint32_t, void **);
int hsa_amd_agents_allow_access(uint32_t, const handle *, const uint32_t *, const void *);
int hsa_amd_memory_async_copy(void *, handle, const void *, handle, size_t, uint32_t, const handle *, handle);
int hsa_signal_create(int64_t, uint32_t, const handle *, handle *), hsa_signal_destroy(handle);
void hsa_signal_store_screlease(handle, int64_t);
int64_t hsa_signal_load_scacquire(handle), hsa_signal_wait_scacquire(handle, int, int64_t, uint64_t, int);
int hsa_queue_create(handle, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, struct queue **);
int hsa_queue_destroy(struct queue *);
uint64_t hsa_queue_add_write_index_screlease(struct queue *, uint64_t);
uint64_t hsa_queue_load_read_index_scacquire(struct queue *);
int hsa_amd_profiling_set_profiler_enabled(struct queue *, int);
int hsa_amd_profiling_get_dispatch_time(handle, handle, uint64_t[2]);
int hsa_code_object_reader_create_from_file(int, handle *), hsa_code_object_reader_destroy(handle);
int hsa_executable_create_alt(int, int, const char *, handle *), hsa_executable_freeze(handle, const char *);
int hsa_executable_load_agent_code_object(handle, handle, handle, const char *, handle *);
int hsa_executable_get_symbol_by_name(handle, const char *, const handle *, handle *);
int hsa_executable_symbol_get_info(handle, int, void *), hsa_executable_destroy(handle);

/* For HSA's iterators: adds the item to a list that ends with zero. */
static inline int append(handle item, void *list) {
  handle *end = list;
  while (*end) end++;
  return *end = item, 0;
}

static inline void wait_for_zero(handle signal) {
  while (hsa_signal_wait_scacquire(signal, 0, 0, UINT64_MAX, 0)) continue;
}
