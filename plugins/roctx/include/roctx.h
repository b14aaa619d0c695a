/* ROCTx: name parts of your program, so that a profiler can show them.
 * SPDX-License-Identifier: MIT
 *
 * Link with -lroctx64. Text is copied during the call. Without a profiler the calls do next to nothing. */
#ifndef ROCPROF_RS_ROCTX_H
#define ROCPROF_RS_ROCTX_H

#include <stdint.h>

#define ROCTX_VERSION_MAJOR 4
#define ROCTX_VERSION_MINOR 1

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t roctx_range_id_t;
typedef uint64_t roctx_thread_id_t;
struct hsa_agent_s;
struct ihipStream_t;

uint32_t roctx_version_major(void);
uint32_t roctx_version_minor(void);

/* Marks a point in time. */
void roctxMarkA(const char *message);
#define roctxMark(message) roctxMarkA(message)

/* Opens a range on this thread, and returns its level, from 0. */
int roctxRangePushA(const char *message);
#define roctxRangePush(message) roctxRangePushA(message)

/* Closes this thread's innermost range and returns its level, or -1 if none is open. */
int roctxRangePop(void);

/* Starts a range that need not nest, and that any thread may stop. */
roctx_range_id_t roctxRangeStartA(const char *message);
#define roctxRangeStart(message) roctxRangeStartA(message)
void roctxRangeStop(roctx_range_id_t id);

/* The rest return 0 on success. ROCm has them in librocprofiler-sdk-roctx, not in its libroctx64. */

int roctxGetThreadId(roctx_thread_id_t *thread);

/* Pause and resume recording, for one thread or, with 0, for the process. */
int roctxProfilerPause(roctx_thread_id_t thread);
int roctxProfilerResume(roctx_thread_id_t thread);

/* Name a track in the profiler's output. */
int roctxNameOsThread(const char *name);
int roctxNameHsaAgent(const char *name, const struct hsa_agent_s *agent);
int roctxNameHipDevice(const char *name, int ordinal);
int roctxNameHipStream(const char *name, const struct ihipStream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
