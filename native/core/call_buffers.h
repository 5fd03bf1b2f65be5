// What a call from XLA does to its buffers around the launch, wherever they are.
#pragma once

#include <cstddef>

namespace treadle {

class CallBuffers {
 public:
  virtual bool is_gpu() const = 0;
  virtual void zero(void* data, size_t size) const = 0;
  virtual void copy(void* target, const void* source, size_t size) const = 0;
  // Either side may be the host's memory.
  virtual void copy_and_wait(void* target, const void* source, size_t size) const = 0;

 protected:
  ~CallBuffers() = default;
};

class HostBuffers final : public CallBuffers {
 public:
  bool is_gpu() const override { return false; }
  void zero(void* data, size_t size) const override;
  void copy(void* target, const void* source, size_t size) const override;
  void copy_and_wait(void* target, const void* source, size_t size) const override {
    copy(target, source, size);
  }
};

}  // namespace treadle
