#include "cuda/loader.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>

namespace treadle::cuda {
namespace {

constexpr int kOldestDriver = 12000;

std::atomic<bool> was_forked{false};

std::string describe(const cu::Driver& api, cu::Result result) {
  const char *name = nullptr, *text = nullptr;
  if (api.cuGetErrorName(result, &name) != 0 || api.cuGetErrorString(result, &text) != 0) {
    return "error " + std::to_string(result);
  }
  return std::string(text) + " (" + name + ")";
}

// Returns why the driver cannot be used, or nothing.
std::string load(cu::Driver& api) {
  const char* chosen = std::getenv("TREADLE_CUDA_DRIVER");
  void* library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return std::string("no CUDA driver was found (") + dlerror() +
           "); install NVIDIA's driver, or use the CPU";
  }
  const char* missing = nullptr;
#define TREADLE_FIND(name, ...) \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, #name));
#define TREADLE_REQUIRE(name, ...) TREADLE_FIND(name) if (!api.name) missing = #name;
  TREADLE_CUDA_FUNCTIONS(TREADLE_REQUIRE)
  TREADLE_CUDA_OPTIONAL_FUNCTIONS(TREADLE_FIND)

  const std::string remedy = "; update NVIDIA's driver to one for CUDA 12.0 or later";
  if (api.cuDriverGetVersion && api.cuDriverGetVersion(&api.version) == 0 &&
      api.version < kOldestDriver) {
    return "the CUDA driver is too old, as it is for CUDA " + std::to_string(api.version / 1000) +
           "." + std::to_string(api.version % 1000 / 10) + remedy;
  }
  if (missing) return std::string("the CUDA driver lacks ") + missing + remedy;

  const cu::Result result = api.cuInit(0);
  if (result == cu::kNoDevice) {
    return "the CUDA driver finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
  }
  if (result != 0) {
    return "the CUDA driver cannot start: " + describe(api, result) +
           "; check `nvidia-smi`, and that this process is no fork of one that used CUDA";
  }
  pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
  return {};
}

}  // namespace

const cu::Driver& driver() {
  // A failure is not remembered, so the next call tries again.
  static const cu::Driver api = [] {
    cu::Driver found{};
    if (const std::string complaint = load(found); !complaint.empty()) throw Error(complaint);
    return found;
  }();
  if (was_forked.load(std::memory_order_relaxed)) {
    throw Error(
        "CUDA cannot be used after a fork, as the parent process had started it; start processes "
        "with `multiprocessing.get_context(\"spawn\")`");
  }
  return api;
}

void check(cu::Result result, const char* call) {
  if (result == 0) return;
  throw Error(std::string("CUDA's ") + call + " failed: " + describe(driver(), result),
              result == cu::kOutOfMemory ? "MemoryError" : "RuntimeError");
}

}  // namespace treadle::cuda
