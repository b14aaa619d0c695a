/* A program on HSA alone: two asynchronous copies, to a GPU and back, that reuse one signal. */
#include <string.h>

#include "mini_hsa.h"

enum { BYTES = 65536 };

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
  wait_for_zero(done);
  hsa_signal_store_screlease(done, 1);
  HSA(hsa_amd_memory_async_copy(host + BYTES, agents[0], gpu, agents[1], BYTES / 2, 0, NULL, done));
  wait_for_zero(done);
  HSA(memcmp(host, host + BYTES, BYTES / 2));
  return hsa_shut_down();
}
