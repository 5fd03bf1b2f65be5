#include "core/reordering.h"

#include <algorithm>
#include <memory_resource>
#include <new>

#include "core/call_buffers.h"
#include "core/job.h"
#include "core/sums/scratch.h"

namespace treadle {
namespace {

enum Result { kApplies, kScratchBytes, kFilled, kFirstExtent };

// Gives the bits of the arrays that stay unset.
uint64_t zero_unless_filled(const Reordering& order, const uint64_t* args, const Unset& unset,
                            uint64_t filled) {
  uint64_t left = 0;
  for (size_t k = 0; k < order.fillable.size(); ++k) {
    if (unset[k] == 0) continue;
    left |= filled & uint64_t{1} << k;
    void* const array = reinterpret_cast<void*>(args[order.fillable[k]]);
    if (left >> k == 0) HostBuffers().zero(array, unset[k]);
  }
  return left;
}

}  // namespace

bool run_reordered(const Plan& plan, const uint64_t* args, size_t words, const Unset* unset,
                   StepRunner run, std::optional<Failure>& failure) {
  const Reordering& order = *plan.reordering;
  size_t first_fact = kFirstExtent;
  for (const Step& step : order.steps) first_fact += step.axes.size();

  std::byte room[4096];  // So that most launches allocate nothing.
  std::pmr::monotonic_buffer_resource memory(room, sizeof room);
  std::pmr::vector<uint64_t> results(first_fact + order.facts, &memory);
  if (count_threads(args, plan.rank) > 0) order.planner(args, num_threads(), results.data());
  std::optional<sums::Loan> scratch;
  try {
    if (results[kApplies] && results[kScratchBytes]) scratch.emplace(results[kScratchBytes]);
  } catch (const std::bad_alloc&) {
    results[kApplies] = false;  // The plan's own steps may need less.
  }
  const uint64_t filled = results[kApplies] ? results[kFilled] : 0;
  const uint64_t left_unset = unset ? zero_unless_filled(order, args, *unset, filled) : 0;
  if (!results[kApplies]) return false;

  // Each step's extents go just before the words that all steps share.
  std::pmr::vector<uint64_t> own(kMaxRank, &memory);
  own.reserve(kMaxRank + words + 2 + order.facts);
  own.insert(own.end(), args + plan.rank, args + words);
  own.insert(own.end(), {scratch ? reinterpret_cast<uintptr_t>(scratch->data()) : 0, left_unset});
  own.insert(own.end(), results.begin() + first_fact, results.end());
  const uint64_t* extents = results.data() + kFirstExtent;
  for (const Step& step : order.steps) {
    const size_t rank = step.axes.size(), start = kMaxRank - rank;
    std::copy_n(extents, rank, own.begin() + start);
    const int64_t threads = count_threads(extents, static_cast<int>(rank));
    if ((failure = run(step, own.data() + start, own.size() - start, threads))) break;
    extents += rank;
  }
  scratch.reset();
  if (results[kScratchBytes] > uint64_t{sums::kMostRetainedBytes}) sums::Loan::release_idle();
  return true;
}

}  // namespace treadle
