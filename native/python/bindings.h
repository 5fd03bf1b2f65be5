// The parts of the extension module, and what they share.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string_view>

#include "core/function_ref.h"
#include "core/plan.h"
#include "python/shutdown.h"

namespace treadle {

namespace nb = nanobind;

void bind_races(nb::module_& m);
void bind_plans(nb::module_& m);
void bind_graphs(nb::module_& m);
void bind_bytes(nb::module_& m);
void bind_untyped_buffer(nb::module_& m);
void bind_loans(nb::module_& m);
void bind_launcher(nb::module_& m);
void bind_cuda(nb::module_& m);
void bind_cuda_plans(nb::module_& m);
void bind_xla(nb::module_& m);
void bind_legacy(nb::module_& m);

// From a name such as "f32". Raises ValueError if there is none.
Scalar scalar_named(std::string_view name);

// Of a Plan or a CudaPlan.
std::shared_ptr<const Plan> shared_plan(nb::handle plan);

bool prints(const Plan& plan);

// Kernels print through C's stdout, so what Python printed earlier has to go out first.
void flush_python_stdout();

// Undoes PyEval_SaveThread.
void retake_gil(PyThreadState* state);

[[noreturn]] void raise_failure(const Failure& failure);

// Raises the work's failure. On the main thread, Python's signal handlers run meanwhile, and one
// that raises stops the work.
void run_without_gil(FunctionRef<std::optional<Failure>()> work);

// Runs the plan, without the GIL unless it is brief, and raises its failure.
void run_from_python(const Plan& plan, const uint64_t* args, size_t words);

}  // namespace treadle
