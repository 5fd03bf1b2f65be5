// What every entry point shares: one lock, the current context, handles and errors.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "cuda/driver.h"
#include "error.h"
#include "memory.h"

namespace cu = treadle::cu;

// Declaring them from Treadle's own list makes a differing definition fail to compile.
namespace treadle::cu {
#define STANDIN_DECLARE(name, ...) extern "C" Result name(__VA_ARGS__);
TREADLE_CUDA_FUNCTIONS(STANDIN_DECLARE)
TREADLE_CUDA_OPTIONAL_FUNCTIONS(STANDIN_DECLARE)
#undef STANDIN_DECLARE
}  // namespace treadle::cu

namespace standin {

// From the environment variable STANDIN_<name>.
uint64_t setting(const char* name, uint64_t otherwise);
inline int driver_version() { return setting("DRIVER_VERSION", 12080); }
inline int architecture() { return setting("ARCH", 90); }

// How often the host has done what is slow on a real GPU.
struct Counts {
  uint64_t loads, waits;
};
inline Counts counts;

// Runs an entry point's body under the lock, and returns the code of what it throws.
cu::Result guarded(const std::function<void()>& body);

// A device has only its primary context, so each stands for the other.
int valid_device(int ordinal);
int device_of(cu::Context);
cu::Context context_of(int device);
int current_device();

// After a kernel faults, its context stays broken.
inline std::optional<Error> faults[device_count];
inline void require_health(int device) {
  if (faults[device]) throw *faults[device];
}

template <class T>
T& out(T* pointer) {
  require(pointer, invalid_value, "a null pointer");
  return *pointer;
}

inline uintptr_t last_handle = 0x1000;

// Handles are never used twice, so a stale one is always noticed.
template <class Handle, class Object>
class Registry {
 public:
  Handle add(std::shared_ptr<Object> object) {
    auto handle = reinterpret_cast<Handle>(last_handle += 16);
    objects_[handle] = std::move(object);
    return handle;
  }

  const std::shared_ptr<Object>& operator[](Handle handle) const {
    auto found = objects_.find(handle);
    require(found != objects_.end(), invalid_handle, "no such handle");
    return found->second;
  }

  void remove(Handle handle) { require(objects_.erase(handle), invalid_handle, "no such handle"); }

  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  // Never destroyed: a process may call the driver while it exits.
  std::unordered_map<Handle, std::shared_ptr<Object>>& objects_ =
      *new std::unordered_map<Handle, std::shared_ptr<Object>>;
};

}  // namespace standin
