#include "core/report.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace treadle {
namespace {

// Bounds the text that one field can ask for.
constexpr size_t kMaxWidthDigits = 4;

// The sign of a NaN is dropped, as it is not the same on every processor.
double as_double(uint64_t bits) {
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return std::isnan(value) ? std::fabs(value) : value;
}

// As printf's %g, but deaf to the locale.
std::string format_float(double value) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, 6).ptr};
}

// Whether `text` is "%", flags, a width, a precision and a letter that suits the value's format.
bool is_conversion(std::string_view text, char format) {
  const auto skip = [&text](std::string_view letters) {
    const size_t count = std::min(text.find_first_not_of(letters), text.size());
    text.remove_prefix(count);
    return count;
  };
  if (skip("%") != 1) return false;
  skip("-+ #0");
  if (skip("0123456789") > kMaxWidthDigits) return false;
  if (skip(".") > 1 || skip("0123456789") > kMaxWidthDigits) return false;
  return skip(format == 'f' ? "aefgAEFG" : "cdiouxX") == 1 && text.empty();
}

// snprintf in the "C" locale, whichever one the program has set.
template <class Value>
std::string c_format(const std::string& conversion, Value value) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", locale_t{});
  const auto write = [&](char* text, size_t capacity) {
    const locale_t previous = uselocale(c_locale);
    const int size = std::snprintf(text, capacity, conversion.c_str(), value);
    uselocale(previous);
    return static_cast<size_t>(std::max(size, 0));
  };
  char buffer[64];
  const size_t size = write(buffer, sizeof buffer);
  if (size < sizeof buffer) return {buffer, size};
  std::string text(size, ' ');
  write(text.data(), size + 1);
  return text;
}

std::string format_converted(std::string conversion, char format, uint64_t word) {
  if (!is_conversion(conversion, format)) {
    throw std::invalid_argument("the conversion " + conversion + " does not suit its value");
  }
  const char letter = conversion.back();
  if (format == 'f') return c_format(conversion, as_double(word));
  if (letter == 'c') return c_format(conversion, static_cast<int>(word & 0xff));
  conversion.insert(conversion.size() - 1, "ll");
  if (letter == 'd' || letter == 'i') return c_format(conversion, static_cast<long long>(word));
  return c_format(conversion, static_cast<unsigned long long>(word));
}

// A field is the index of a value, with or without a colon and a printf conversion.
std::string format_value(const Site& site, std::string_view field, const uint64_t* values) {
  const size_t colon = std::min(field.find(':'), field.size());
  size_t index = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + colon, index);
  if (error == std::errc() && end == field.data() + colon && index < site.formats.size()) {
    const char format = site.formats[index];
    const uint64_t word = values[index];
    if (colon < field.size()) {
      return format_converted(std::string(field.substr(colon + 1)), format, word);
    }
    switch (format) {
      case 'i': return std::to_string(static_cast<int64_t>(word));
      case 'u': return std::to_string(word);
      case 'f': return format_float(as_double(word));
      case 'b': return word ? "True" : "False";
    }
  }
  throw std::invalid_argument("the field {" + std::string(field) + "} has no format");
}

std::string format_coordinates(const int64_t* coordinates, int64_t count) {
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

Thread locate_thread(const Plan& plan, const uint64_t* extents, int64_t number,
                     const std::vector<int>& axes) {
  Thread thread{plan.rank, plan.batch_axes, {}};
  for (int own = (axes.empty() ? plan.rank : static_cast<int>(axes.size())) - 1; own >= 0; --own) {
    const auto extent = static_cast<int64_t>(extents[own]);
    if (const int axis = axes.empty() ? own : axes[own]; axis >= 0) {
      const int known = axis - plan.rank + static_cast<int>(plan.first_thread.size());
      thread.coordinates[axis] = number % extent + (known < 0 ? 0 : plan.first_thread[known]);
    }
    number /= extent;
  }
  return thread;
}

std::string describe(const Thread& thread) {
  const auto& [rank, batch_axes, coordinates] = thread;
  const std::string own = format_coordinates(coordinates + batch_axes, rank - batch_axes);
  if (batch_axes == 0) return own;
  return own + " of batch member " + format_coordinates(coordinates, batch_axes);
}

Failure failure_at(const Site& site, const uint64_t* values, const Thread& thread) {
  Failure failure{site.exception, {}};
  append_site(failure.message, site, values, [&] {
    failure.thread = thread;
    failure.thread_position = failure.message.size();
    return describe(thread);
  });
  return failure;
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
    std::stable_sort(prints_.begin(), prints_.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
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
