// How the queues of the stand-in SDK reach its tools.
#pragma once
#include <stdbool.h>
#include <stdint.h>

void stand_in_start_tools(void);
void stand_in_name_kernel(uint64_t kernel, const char* symbol);
bool stand_in_has_thread_trace(void);
// Asks the tool whether to trace this launch. If so, `stand_in_deliver` needs the tool's `user_data`.
bool stand_in_wants_trace(uint64_t kernel, uint64_t* user_data);
// `files` is a list with commas, with a stream for each engine.
void stand_in_deliver(const char* files, uint64_t user_data);
