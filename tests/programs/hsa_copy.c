/* A program on HSA alone: two asynchronous copies, to a GPU and back, that reuse one signal. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t handle;
int hsa_init(void), hsa_shut_down(void), hsa_iterate_agents(int (*)(handle, void *), void *);
int hsa_amd_agent_iterate_memory_pools(handle, int (*)(handle, void *), void *);
int hsa_amd_memory_pool_allocate(handle, size_t, uint32_t, void **);
int hsa_amd_agents_allow_access(uint32_t, const handle *, const uint32_t *, const void *);
int hsa_amd_memory_async_copy(void *, handle, const void *, handle, size_t, uint32_t, const handle *, handle);
int hsa_signal_create(int64_t, uint32_t, const handle *, handle *);
void hsa_signal_store_screlease(handle, int64_t);
int64_t hsa_signal_wait_scacquire(handle, int, int64_t, uint64_t, int);

#define HSA(call) if (call) return fprintf(stderr, "FAIL line %d\n", __LINE__), 1
enum { BYTES = 65536 };

static int append(handle item, void *list) {
  handle *end = list;
  while (*end) end++;
  return *end = item, 0;
}

int main(void) {
  handle agents[16] = {0}, host_pools[16] = {0}, gpu_pools[16] = {0}, done;
  char *host, *gpu;
  HSA(hsa_init());
  HSA(hsa_iterate_agents(append, agents));
  HSA(hsa_amd_agent_iterate_memory_pools(agents[0], append, host_pools));
  HSA(hsa_amd_agent_iterate_memory_pools(agents[1], append, gpu_pools));
  HSA(hsa_amd_memory_pool_allocate(host_pools[0], 2 * BYTES, 0, (void **)&host));
  HSA(hsa_amd_memory_pool_allocate(gpu_pools[0], BYTES, 0, (void **)&gpu));
  HSA(hsa_amd_agents_allow_access(1, &agents[1], NULL, host));
  HSA(hsa_signal_create(1, 0, NULL, &done));
  memset(host, 7, BYTES);
  HSA(hsa_amd_memory_async_copy(gpu, agents[1], host, agents[0], BYTES, 0, NULL, done));
  while (hsa_signal_wait_scacquire(done, 0, 0, UINT64_MAX, 0)) continue;
  hsa_signal_store_screlease(done, 1);
  HSA(hsa_amd_memory_async_copy(host + BYTES, agents[0], gpu, agents[1], BYTES / 2, 0, NULL, done));
  while (hsa_signal_wait_scacquire(done, 0, 0, UINT64_MAX, 0)) continue;
  HSA(memcmp(host, host + BYTES, BYTES / 2));
  return hsa_shut_down();
}
