// Runs a launch as the steps of its reordering, if the planner finds that right for the arguments.
//
// The planner's results are these words:
//   whether to reorder | bytes of scratch | a bit for each fillable array that the steps do fill |
//   each step's extents | facts
// A step's arguments are these:
//   its extents | the launch's parameters | the scratch's address |
//   a bit for each fillable array whose cells count as zeros, whatever they hold | facts
#pragma once

#include "core/function_ref.h"
#include "core/plan.h"

namespace treadle {

using StepRunner = FunctionRef<std::optional<Failure>(const Step& step, const uint64_t* args,
                                                      size_t words, int64_t threads)>;

// Returns false if the plan's own steps must run instead. Then it has only zeroed what was unset.
bool run_reordered(const Plan& plan, const uint64_t* args, size_t words, const Unset* unset,
                   StepRunner run, std::optional<Failure>& failure);

}  // namespace treadle
