#include "core/profile.h"

#include "core/table.h"

namespace treadle {
namespace {

struct Totals {
  std::atomic<int64_t> launches{0};
  std::atomic<int64_t> ns{0};
};

// A key is the kernel's name, and then a byte that stands for the device.
Table<Totals> totals;

}  // namespace

void note_launch(std::string_view kernel, int device, int64_t ns) {
  Totals& found = totals.find_or_add(std::string(kernel) + static_cast<char>(device - kOnCpu));
  found.ns += ns;
  ++found.launches;
}

std::vector<std::tuple<std::string, int, int64_t, int64_t>> launch_totals() {
  std::vector<std::tuple<std::string, int, int64_t, int64_t>> all;
  totals.for_each([&](const std::string& key, const Totals& each) {
    const int device = static_cast<unsigned char>(key.back()) + kOnCpu;
    all.emplace_back(key.substr(0, key.size() - 1), device, each.launches, each.ns);
  });
  return all;
}

}  // namespace treadle
