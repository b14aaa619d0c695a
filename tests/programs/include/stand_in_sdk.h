// The declarations of rocprofiler-sdk that the stand-in needs, under the SDK's own names.
// With -DSDK_HEADERS it takes them from a real SDK, which checks the layouts asserted at the end.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef SDK_HEADERS
#include <rocprofiler-sdk/experimental/thread_trace.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>
#else
typedef struct { uint64_t handle; } rocprofiler_context_id_t, rocprofiler_agent_id_t, rocprofiler_queue_id_t;
typedef union { uint64_t value; void* ptr; } rocprofiler_user_data_t;
typedef struct { uint64_t internal; rocprofiler_user_data_t external; } rocprofiler_async_correlation_id_t;
typedef int32_t rocprofiler_tracing_operation_t;
typedef enum {
    ROCPROFILER_STATUS_SUCCESS,
    ROCPROFILER_STATUS_ERROR,
} rocprofiler_status_t;

typedef struct { size_t size; const char* name; const uint32_t handle; } rocprofiler_client_id_t;
typedef struct {
    size_t size;
    int (*initialize)(void (*finalize)(rocprofiler_client_id_t), void* tool_data);
    void (*finalize)(void* tool_data);
    void* tool_data;
} rocprofiler_tool_configure_result_t;
typedef rocprofiler_tool_configure_result_t* (*rocprofiler_configure_func_t)(
    uint32_t version, const char* version_text, uint32_t priority, rocprofiler_client_id_t* client);

typedef enum { ROCPROFILER_AGENT_INFO_VERSION_0 = 1 } rocprofiler_agent_version_t;
typedef enum { ROCPROFILER_AGENT_TYPE_CPU = 1, ROCPROFILER_AGENT_TYPE_GPU } rocprofiler_agent_type_t;
typedef struct {
    uint64_t size;
    rocprofiler_agent_id_t id;
    rocprofiler_agent_type_t type;
    uint32_t other_counts[15], num_shader_banks, more_counts[4], gfx_target_version;
} rocprofiler_agent_v0_t;
typedef rocprofiler_status_t (*rocprofiler_query_available_agents_cb_t)(
    rocprofiler_agent_version_t version, const void** agents, size_t count, void* user_data);

typedef enum { ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT = 10 } rocprofiler_callback_tracing_kind_t;
enum { ROCPROFILER_CALLBACK_PHASE_LOAD = 1 };
enum { ROCPROFILER_CODE_OBJECT_LOAD = 1, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER };
enum { ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_FILE = 1, ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY };
typedef struct {
    rocprofiler_context_id_t context_id;
    uint64_t thread_id, correlation_id[3];
    rocprofiler_callback_tracing_kind_t kind;
    rocprofiler_tracing_operation_t operation;
    uint32_t phase;
    void* payload;
} rocprofiler_callback_tracing_record_t;
typedef void (*rocprofiler_callback_tracing_cb_t)(
    rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t* user_data, void* callback_data);
typedef struct {
    uint64_t size, code_object_id;
    rocprofiler_agent_id_t agent_id, hsa_agent;
    const char* uri;
    uint64_t load_base, load_size;
    int64_t load_delta;
    uint32_t storage_type;
    uint64_t memory_base, memory_size;
} rocprofiler_callback_tracing_code_object_load_data_t;
typedef struct {
    uint64_t size, kernel_id, code_object_id;
    const char* kernel_name;
} rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

enum {
    ROCPROFILER_THREAD_TRACE_PARAMETER_TARGET_CU,
    ROCPROFILER_THREAD_TRACE_PARAMETER_SHADER_ENGINE_MASK,
    ROCPROFILER_THREAD_TRACE_PARAMETER_BUFFER_SIZE,
    ROCPROFILER_THREAD_TRACE_PARAMETER_SIMD_SELECT,
    ROCPROFILER_THREAD_TRACE_PARAMETER_SERIALIZE_ALL = 6,
};
enum { ROCPROFILER_THREAD_TRACE_CONTROL_START_AND_STOP = 3 };
typedef struct { uint32_t type; uint64_t value, simd_mask; } rocprofiler_thread_trace_parameter_t;
typedef uint32_t (*rocprofiler_thread_trace_dispatch_callback_t)(
    rocprofiler_agent_id_t agent, rocprofiler_queue_id_t queue, rocprofiler_async_correlation_id_t correlation,
    uint64_t kernel_id, uint64_t dispatch_id, void* callback_data, rocprofiler_user_data_t* data_user_data);
// Its parameters depend on the version; see `deliver`.
typedef void (*rocprofiler_thread_trace_shader_data_callback_t)(void);
#endif

_Static_assert(sizeof(rocprofiler_tool_configure_result_t) == 32, "");
_Static_assert(offsetof(rocprofiler_client_id_t, name) == 8, "");
_Static_assert(offsetof(rocprofiler_agent_v0_t, type) == 16, "");
_Static_assert(offsetof(rocprofiler_agent_v0_t, num_shader_banks) == 80, "");
_Static_assert(offsetof(rocprofiler_agent_v0_t, gfx_target_version) == 100, "");
_Static_assert(sizeof(rocprofiler_callback_tracing_record_t) == 64, "");
_Static_assert(offsetof(rocprofiler_callback_tracing_record_t, phase) == 48, "");
_Static_assert(sizeof(rocprofiler_callback_tracing_code_object_load_data_t) == 88, "");
_Static_assert(offsetof(rocprofiler_callback_tracing_code_object_load_data_t, memory_base) == 72, "");
_Static_assert(sizeof(rocprofiler_thread_trace_parameter_t) == 24, "");
_Static_assert(offsetof(rocprofiler_thread_trace_parameter_t, value) == 8, "");
