// What the bindings of the CUDA runtime share.
#pragma once

#include "cuda/plan.h"
#include "python/bindings.h"

namespace treadle {

// The runtime may keep the plan after Python has dropped this.
struct CudaPlan {
  std::shared_ptr<const cuda::Plan> plan;
};

// Almost any driver call can wait for the GPU, which in turn may wait for a Python callback.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() { retake_gil(state_); }

 private:
  PyThreadState* const state_;
};

}  // namespace treadle
