#include "core/report.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace treadle {
namespace {

// As printf's %g, but deaf to the locale and to the sign of a NaN.
std::string format_float(uint64_t bits) {
  double value;
  std::memcpy(&value, &bits, sizeof value);
  if (std::isnan(value)) return "nan";
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, 6).ptr};
}

std::string format_value(const Site& site, std::string_view field, const uint64_t* values) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), index);
  if (error == std::errc() && end == field.data() + field.size() && index < site.formats.size()) {
    switch (site.formats[index]) {
      case 'i': return std::to_string(static_cast<int64_t>(values[index]));
      case 'u': return std::to_string(values[index]);
      case 'f': return format_float(values[index]);
      case 'b': return values[index] ? "True" : "False";
    }
  }
  throw std::invalid_argument("the field {" + std::string(field) + "} has no format");
}

std::string format_coordinates(const int64_t* coordinates, int count) {
  if (count == 1) return std::to_string(coordinates[0]);
  std::string text = "(";
  for (int axis = 0; axis < count; ++axis) {
    text += (axis ? ", " : "") + std::to_string(coordinates[axis]);
  }
  return text + ")";
}

}  // namespace

void append_site(std::string& out, const Site& site, const uint64_t* values,
                 FunctionRef<std::string()> thread) {
  for (std::string_view rest = site.text; !rest.empty();) {
    const size_t brace = std::min(rest.find_first_of("{}"), rest.size());
    out += rest.substr(0, brace);
    rest.remove_prefix(brace);
    if (rest.empty()) break;
    if (rest.size() > 1 && rest[1] == rest[0]) {
      out += rest[0];
      rest.remove_prefix(2);
      continue;
    }
    const size_t close = rest.find('}');
    if (close == 0 || close == rest.npos) throw std::invalid_argument("a brace is unmatched");
    const std::string_view field = rest.substr(1, close - 1);
    out += field == "thread" ? thread() : format_value(site, field, values);
    rest.remove_prefix(close + 1);
  }
}

std::string describe_thread(const Plan& plan, const uint64_t* extents, int64_t thread) {
  int64_t coordinates[kMaxRank];
  for (int axis = plan.rank - 1; axis >= 0; --axis) {
    const auto extent = static_cast<int64_t>(extents[axis]);
    coordinates[axis] = thread % extent;
    thread /= extent;
  }
  const std::string own =
      format_coordinates(coordinates + plan.batch_axes, plan.rank - plan.batch_axes);
  if (plan.batch_axes == 0) return own;
  return own + " of batch member " + format_coordinates(coordinates, plan.batch_axes);
}

void Report::add_prints(int64_t chunk, std::string text) {
  const std::lock_guard<std::mutex> lock(mutex_);
  prints_.emplace_back(chunk, std::move(text));
}

void Report::add_failure(int64_t chunk, Failure failure) {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (failed_before(chunk)) return;
  failed_chunk_ = chunk;
  failure_ = std::move(failure);
}

std::optional<Failure> Report::deliver() {
  if (!prints_.empty()) {
    std::sort(prints_.begin(), prints_.end());
    flockfile(stdout);  // Concurrent launches do not interleave.
    for (const auto& [chunk, text] : prints_) {
      if (!failed_before(chunk)) std::fwrite(text.data(), 1, text.size(), stdout);
    }
    std::fflush(stdout);
    funlockfile(stdout);
  }
  return std::move(failure_);
}

}  // namespace treadle
