// A stand-in for librocprofiler-sdk.so.1 that replays recorded thread traces to a tool.
// Under a real HSA runtime, stand_in_sdk_queues.c drives it.
//
// STAND_IN_VERSION is the version that it claims (10000 for 1.0.0), and STAND_IN_ABI the form of the data
// callback: plain, flags or bundle. Its GPU has STAND_IN_ENGINES shader engines and is a STAND_IN_TARGET (90402 for
// gfx942). `stand_in_replay` takes a script of words:
//
//   load ID ADDRESS FILE     a code object in memory        kernel ID SYMBOL    a kernel's name
//   load-uri ID ADDRESS URI  a code object in a file        launch ID FILE,...  one file for each engine
//   full                     later buffers are full         kill                SIGKILL
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in_sdk.h"
#include "stand_in_tools.h"

enum { CPU = 1, GPU = 9, BUFFER_FULL = 2, LAST_CHUNK = 1 };

static bool configuring, started[8], buffers_are_full;
static uint64_t contexts, code_context, trace_context, engine_mask;
static rocprofiler_callback_tracing_cb_t on_code_object;
static rocprofiler_thread_trace_dispatch_callback_t on_dispatch;
static void* on_data;

static const char* setting(const char* name, const char* otherwise) {
    return getenv(name) ? getenv(name) : otherwise;
}

static uint32_t version(void) { return atoi(setting("STAND_IN_VERSION", "10000")); }

rocprofiler_status_t rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) {
    *major = version() / 10000, *minor = version() / 100 % 100, *patch = version() % 100;
    return ROCPROFILER_STATUS_SUCCESS;
}

const char* rocprofiler_get_status_string(rocprofiler_status_t status) {
    return status ? "the stand-in refuses" : "success";
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t* context) {
    if (!configuring || context->handle != 0) return ROCPROFILER_STATUS_ERROR;
    context->handle = ++contexts;
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context) {
    started[context.handle] = true;
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_query_available_agents(
    rocprofiler_agent_version_t agent_version, rocprofiler_query_available_agents_cb_t callback, size_t size, void* data) {
    if (agent_version != ROCPROFILER_AGENT_INFO_VERSION_0 || size > sizeof(rocprofiler_agent_v0_t))
        return ROCPROFILER_STATUS_ERROR;
    rocprofiler_agent_v0_t cpu = {.size = sizeof cpu, .id = {CPU}, .type = ROCPROFILER_AGENT_TYPE_CPU};
    rocprofiler_agent_v0_t gpu = {.size = sizeof gpu, .id = {GPU}, .type = ROCPROFILER_AGENT_TYPE_GPU};
    gpu.num_shader_banks = atoi(setting("STAND_IN_ENGINES", "32"));
    gpu.gfx_target_version = atoi(setting("STAND_IN_TARGET", "90402"));
    return callback(agent_version, (const void*[]){&cpu, &gpu}, 2, data);
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
    const rocprofiler_tracing_operation_t* operations, size_t count, rocprofiler_callback_tracing_cb_t callback, void* data) {
    if (!configuring || kind != ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT || operations || count || data)
        return ROCPROFILER_STATUS_ERROR;
    code_context = context.handle, on_code_object = callback;
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_configure_dispatch_thread_trace_service(
    rocprofiler_context_id_t context, rocprofiler_agent_id_t agent, rocprofiler_thread_trace_parameter_t* parameters,
    size_t count, rocprofiler_thread_trace_dispatch_callback_t dispatch_callback,
    rocprofiler_thread_trace_shader_data_callback_t data_callback, void* data) {
    static const char* names[] = {
        [ROCPROFILER_THREAD_TRACE_PARAMETER_TARGET_CU] = "cu",
        [ROCPROFILER_THREAD_TRACE_PARAMETER_SHADER_ENGINE_MASK] = "engines",
        [ROCPROFILER_THREAD_TRACE_PARAMETER_BUFFER_SIZE] = "buffer",
        [ROCPROFILER_THREAD_TRACE_PARAMETER_SIMD_SELECT] = "simd",
        [ROCPROFILER_THREAD_TRACE_PARAMETER_SERIALIZE_ALL] = "serialize",
    };
    if (!configuring || agent.handle != GPU || data || getenv("STAND_IN_REFUSE")) return ROCPROFILER_STATUS_ERROR;
    for (size_t i = 0; i < count; i++) {
        printf("%s=%#lx%c", names[parameters[i].type], parameters[i].value, i + 1 < count ? ' ' : '\n');
        if (parameters[i].type == ROCPROFILER_THREAD_TRACE_PARAMETER_SHADER_ENGINE_MASK) engine_mask = parameters[i].value;
    }
    trace_context = context.handle, on_dispatch = dispatch_callback, on_data = (void*)data_callback;
    return ROCPROFILER_STATUS_SUCCESS;
}

// Like the SDK, this drops what follows the last colon of a list.
void stand_in_start_tools(void) {
    char* list = strdup(setting("ROCP_TOOL_LIBRARIES", ""));
    if (strrchr(list, ':')) *strrchr(list, ':') = 0;
    for (char* path = strtok(list, ":"); path; path = strtok(NULL, ":")) {
        void* library = dlopen(path, RTLD_LOCAL | RTLD_LAZY);
        if (!library) abort();
        rocprofiler_configure_func_t configure = (rocprofiler_configure_func_t)dlsym(library, "rocprofiler_configure");
        rocprofiler_client_id_t client = {.size = sizeof client};
        rocprofiler_tool_configure_result_t* tool = configure ? configure(version(), "stand-in", 0, &client) : NULL;
        configuring = true;
        if (tool && (tool->size != sizeof *tool || !client.name || tool->initialize(NULL, tool->tool_data))) abort();
        configuring = false;
    }
    free(list);
}

// Returns the file's bytes after `gap` bytes of rubbish.
static char* read_file(const char* path, size_t gap, size_t* size) {
    FILE* file = fopen(path, "rb");
    if (!file) abort();
    fseek(file, 0, SEEK_END);
    *size = ftell(file);
    rewind(file);
    char* bytes = memset(malloc(gap + *size + 1), 0xff, gap);
    if (fread(bytes + gap, 1, *size, file) != *size) abort();
    fclose(file);
    return bytes;
}

static void tell(rocprofiler_tracing_operation_t operation, void* payload) {
    rocprofiler_callback_tracing_record_t record = {.context_id = {code_context},
                                                    .kind = ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
                                                    .operation = operation,
                                                    .phase = ROCPROFILER_CALLBACK_PHASE_LOAD,
                                                    .payload = payload};
    if (started[code_context]) on_code_object(record, &(rocprofiler_user_data_t){0}, NULL);
}

static void load(char** words, bool in_memory) {
    size_t size = 0;
    char* bytes = in_memory ? read_file(words[2], 0, &size) : NULL;
    rocprofiler_callback_tracing_code_object_load_data_t data = {
        .size = sizeof data,
        .code_object_id = strtoull(words[0], NULL, 0),
        .uri = in_memory ? "memory://1#offset=0x1000&size=1" : words[2],
        .load_delta = strtoll(words[1], NULL, 0),
        .storage_type = in_memory ? ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY : ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_FILE,
        .memory_base = (uintptr_t)bytes,
        .memory_size = size};
    tell(ROCPROFILER_CODE_OBJECT_LOAD, &data);
    free(bytes);
}

// rocprofiler_thread_trace_shader_data_t of version 1.5.
struct bundle {
    uint64_t size;
    void* data;
    uint64_t data_size;
    int64_t shader_engine_id;
    uint64_t chunk_index, read_offset;
    rocprofiler_agent_id_t agent;
    uint32_t flags;
    uint64_t start_timestamp[2], end_timestamp[2];
};

static void deliver(int64_t engine, const char* path, rocprofiler_user_data_t user_data) {
    const char* abi = setting("STAND_IN_ABI", "plain");
    rocprofiler_agent_id_t agent = {GPU};
    uint32_t flags = LAST_CHUNK | (buffers_are_full ? BUFFER_FULL : 0);
    size_t size, gap = strcmp(abi, "bundle") ? 0 : 32;
    char* bytes = read_file(path, gap, &size);
    if (!strcmp(abi, "plain"))
        ((void (*)(rocprofiler_agent_id_t, int64_t, void*, size_t, rocprofiler_user_data_t))on_data)(
            agent, engine, bytes, size, user_data);
    else if (!strcmp(abi, "flags"))
        ((void (*)(rocprofiler_agent_id_t, int64_t, void*, size_t, uint32_t, rocprofiler_user_data_t))on_data)(
            agent, engine, bytes, size, flags, user_data);
    else
        ((void (*)(struct bundle, rocprofiler_user_data_t))on_data)(
            (struct bundle){sizeof(struct bundle), bytes, gap + size, engine, 0, gap, agent, flags, {0}, {0}}, user_data);
    free(bytes);
}

void stand_in_deliver(const char* files, uint64_t user_data) {
    char *list = strdup(files), *rest = list;
    const char* path;
    for (int engine = 0; (path = strsep(&rest, ",")); engine++)
        if (engine_mask >> engine & 1) deliver(engine, path, (rocprofiler_user_data_t){user_data});
    free(list);
}

void stand_in_name_kernel(uint64_t kernel, const char* name) {
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t symbol = {
        .size = sizeof symbol, .kernel_id = kernel, .kernel_name = name};
    tell(ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, &symbol);
}

bool stand_in_has_thread_trace(void) { return started[trace_context] && on_dispatch; }

bool stand_in_wants_trace(uint64_t kernel, uint64_t* user_data) {
    static _Atomic uint64_t dispatch;
    return stand_in_has_thread_trace() &&
           on_dispatch((rocprofiler_agent_id_t){GPU}, (rocprofiler_queue_id_t){1},
                       (rocprofiler_async_correlation_id_t){.internal = 77}, kernel, ++dispatch, NULL,
                       (rocprofiler_user_data_t*)user_data) == ROCPROFILER_THREAD_TRACE_CONTROL_START_AND_STOP;
}

struct completion {
    const char* files;
    uint64_t user_data;
};

// The SDK hands over the data on the runtime's signal-handler thread.
static void* complete(void* argument) {
    struct completion* completion = argument;
    stand_in_deliver(completion->files, completion->user_data);
    return NULL;
}

static void launch(uint64_t kernel, const char* files) {
    struct completion completion = {files, 0};
    if (!stand_in_wants_trace(kernel, &completion.user_data)) return;
    pthread_t thread;
    pthread_create(&thread, NULL, complete, &completion);
    pthread_join(thread, NULL);
}

int stand_in_replay(char** words) {
    stand_in_start_tools();
    fflush(stdout);
    for (const char* word; (word = *words++);) {
        if (!strcmp(word, "load") || !strcmp(word, "load-uri")) {
            load(words, !strcmp(word, "load"));
            words += 3;
        } else if (!strcmp(word, "kernel")) {
            stand_in_name_kernel(atoi(words[0]), words[1]);
            words += 2;
        } else if (!strcmp(word, "launch")) {
            launch(atoi(words[0]), words[1]);
            words += 2;
        } else if (!strcmp(word, "full")) {
            buffers_are_full = true;
        } else if (!strcmp(word, "kill")) {
            raise(SIGKILL);
        } else {
            return 2;
        }
    }
    return 0;
}
