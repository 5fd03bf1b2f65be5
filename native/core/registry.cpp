// The plans that XLA's handlers can find.
#include "core/plan.h"
#include "core/table.h"

namespace treadle {
namespace {

Table<std::shared_ptr<const Plan>> plans;

}  // namespace

void register_plan(std::string_view key, std::shared_ptr<const Plan> plan) {
  plans.find_or_add(key, std::move(plan));
}

const Plan* find_plan(std::string_view key) noexcept {
  const auto* found = plans.find(key);
  return found ? found->get() : nullptr;
}

}  // namespace treadle
