// A little pinned memory, so that several small reads from a GPU cost one wait. A copy to pageable
// memory would wait inside the driver, and hold up other threads' calls.
#pragma once

#include "cuda/device.h"

namespace treadle::cuda {

// The device keeps each block for reuse. Needs a Scope.
class Mailbox {
 public:
  static constexpr size_t kBytes = 1024;

  explicit Mailbox(Device& device) : device_(device), block_(take(device)) {}
  Mailbox(const Mailbox&) = delete;
  ~Mailbox() {
    const std::lock_guard lock(device_.mailbox_mutex);
    device_.spare_mailboxes.push_back(block_);
  }

  template <class Contents>
  Contents& as() const {
    static_assert(sizeof(Contents) <= kBytes);
    return *static_cast<Contents*>(block_);
  }

 private:
  static void* take(Device& device) {
    void* block;
    const std::lock_guard lock(device.mailbox_mutex);
    if (device.spare_mailboxes.empty()) {
      TREADLE_CU(cuMemHostAlloc, &block, kBytes, cu::kPortable);
    } else {
      block = device.spare_mailboxes.back();
      device.spare_mailboxes.pop_back();
    }
    return block;
  }

  Device& device_;
  void* const block_;
};

}  // namespace treadle::cuda
