// Values by text. Entries are only ever added, so a table needs no lock and survives a fork.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>

namespace treadle {

// For static storage: it is never emptied, since other threads may outlive `main`.
template <class Value>
class Table {
 public:
  // Null if there is none. Allocates nothing.
  Value* find(std::string_view key) noexcept { return search(bucket_of(key), key); }

  // The key's value, which is made from `parts` if it has none.
  template <class... Parts>
  Value& find_or_add(std::string_view key, Parts&&... parts) {
    if (Value* found = find(key)) return *found;
    std::atomic<Entry*>& bucket = bucket_of(key);
    auto* entry = new Entry{std::string(key), Value(std::forward<Parts>(parts)...), bucket};
    Value* rival;
    while (!(rival = search(entry->next, key))) {
      if (bucket.compare_exchange_weak(entry->next, entry)) return entry->value;
    }
    delete entry;
    return *rival;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Entry* entry : buckets_) {
      for (; entry; entry = entry->next) visit(entry->key, entry->value);
    }
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    Entry* next;
  };

  static constexpr size_t kBuckets = 4096;

  static Value* search(Entry* entry, std::string_view key) {
    while (entry && entry->key != key) entry = entry->next;
    return entry ? &entry->value : nullptr;
  }

  std::atomic<Entry*>& bucket_of(std::string_view key) {
    return buckets_[std::hash<std::string_view>()(key) % kBuckets];
  }

  std::atomic<Entry*> buckets_[kBuckets];
};

}  // namespace treadle
