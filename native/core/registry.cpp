// The table of plans by key. Entries are only ever added, so it needs no lock and survives a fork.
#include <atomic>
#include <functional>

#include "core/plan.h"

namespace treadle {
namespace {

struct Registered {
  std::string key;
  std::shared_ptr<const Plan> plan;
  const Registered* next;
};

constexpr size_t kBuckets = 4096;
std::atomic<const Registered*> buckets[kBuckets];

std::atomic<const Registered*>& bucket_of(std::string_view key) {
  return buckets[std::hash<std::string_view>()(key) % kBuckets];
}

const Plan* search(const Registered* entry, std::string_view key) {
  while (entry && entry->key != key) entry = entry->next;
  return entry ? entry->plan.get() : nullptr;
}

}  // namespace

void register_plan(std::string_view key, std::shared_ptr<const Plan> plan) {
  auto& bucket = bucket_of(key);
  auto* entry = new Registered{std::string(key), std::move(plan), bucket};
  while (!search(entry->next, key)) {
    if (bucket.compare_exchange_weak(entry->next, entry)) return;
  }
  delete entry;
}

const Plan* find_plan(std::string_view key) noexcept { return search(bucket_of(key), key); }

}  // namespace treadle
