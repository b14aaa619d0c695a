// A program that does what its arguments say, so that a test knows the truth about it. Times are microseconds.
//
//   repeat=N ... end   a loop              push=NAME, pop   a range; # in its name is the loop's turn
//   a=US, b=US         one of two kernels  blocks=N         the grid of the next ones
//   sync, sync_all     a wait              sleep=US         host work that needs no CPU
//   gpu=N              that GPU and its stream              record, await   an event, and a stream's wait for it
//   upload=BYTES       a copy              helper ... end   another thread does it, and this one waits
//   malloc=BYTES, free the latest          graph=N          replays a graph of N kernels of 100 µs
//   abort
#include <roctx.h>
#include <unistd.h>

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "hip_test.h"

__global__ void planted_a(uint64_t) {}
__global__ void planted_b(uint64_t) {}

static hipStream_t stream;
static unsigned blocks = 1;
static std::vector<void*> allocations;

static void use_gpu(int gpu) {
  static std::map<int, hipStream_t> streams;
  HIP(hipSetDevice(gpu));
  if (!streams.count(gpu)) HIP(hipStreamCreate(&streams[gpu]));
  stream = streams[gpu];
}

static hipEvent_t event(bool is_new) {
  static std::map<hipStream_t, hipEvent_t> events;
  static hipEvent_t latest;
  if (is_new && !events.count(stream)) HIP(hipEventCreate(&events[stream]));
  return is_new ? latest = events[stream] : latest;
}

static void upload(size_t bytes) {
  constexpr size_t MOST = 32 << 20;
  static char *device, *host;
  if (!device) { HIP(hipMalloc(&device, MOST)); HIP(hipHostMalloc(&host, MOST)); }
  HIP(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
}

static void replay(long kernels) {
  static hipGraphExec_t executable;
  if (!executable) {
    hipGraph_t graph;
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (long i = 0; i < kernels; i++) planted_a<<<1, 64, 0, stream>>>(100000);
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  }
  HIP(hipGraphLaunch(executable, stream));
}

// Runs the words up to the matching `end`, and returns where that is.
static char** run(char** word, long turn) {
  for (; *word && std::string(*word) != "end"; word++) {
    const std::string whole = *word, verb = whole.substr(0, whole.find('='));
    std::string text = whole.substr(whole.find('=') + 1);
    const long number = atol(text.c_str());
    if (verb == "repeat") {
      char** const body = word + 1;
      for (long i = 0; i < number; i++) word = run(body, i);
    } else if (verb == "helper") {
      std::thread([&] { word = run(word + 1, turn); }).join();
    } else if (verb == "push") {
      if (const size_t at = text.find('#'); at != text.npos) text.replace(at, 1, std::to_string(turn));
      roctxRangePush(text.c_str());
    } else if (verb == "malloc") {
      void* memory;
      if (hipMalloc(&memory, number) == hipSuccess) allocations.push_back(memory);
    } else if (verb == "free") {
      HIP(hipFree(allocations.back()));
      allocations.pop_back();
    }
    else if (verb == "pop") roctxRangePop();
    else if (verb == "a") planted_a<<<blocks, 64, 0, stream>>>(number * 1000);
    else if (verb == "b") planted_b<<<blocks, 64, 0, stream>>>(number * 1000);
    else if (verb == "blocks") blocks = number;
    else if (verb == "sync") { HIP(hipStreamSynchronize(stream)); }
    else if (verb == "sync_all") { HIP(hipDeviceSynchronize()); }
    else if (verb == "sleep") usleep(number);
    else if (verb == "gpu") use_gpu(number);
    else if (verb == "record") { HIP(hipEventRecord(event(true), stream)); }
    else if (verb == "await") { HIP(hipStreamWaitEvent(stream, event(false), 0)); }
    else if (verb == "upload") upload(number);
    else if (verb == "graph") replay(number);
    else abort();
  }
  return word;
}

int main(int, char** argv) {
  use_gpu(0);
  run(argv + 1, 0);
  HIP(hipDeviceSynchronize());
}
