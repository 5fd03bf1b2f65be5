#include "core/verdict.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "core/report.h"

namespace treadle {
namespace {

// Cuts the text to fit, between two characters.
template <size_t size>
void put(char (&field)[size], const std::string& text) {
  size_t length = std::min(text.size(), size - 1);
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;
  std::memcpy(field, text.data(), length);
}

template <size_t size>
std::string get(const char (&field)[size]) {
  return {field, strnlen(field, size)};
}

}  // namespace

void write_report(const std::optional<Failure>& failure, void* report, const CallBuffers& buffers) {
  if (!failure) return buffers.zero(report, sizeof(FailureReport));
  FailureReport written{};
  written.failed = 1;
  std::string message = failure->message;
  if (failure->thread.rank > 0) {
    written.thread = failure->thread;
    written.thread_position = static_cast<int64_t>(failure->thread_position);
    message.erase(failure->thread_position, describe(failure->thread).size());
  }
  put(written.exception, failure->exception);
  put(written.message, message);
  buffers.copy_and_wait(report, &written, sizeof written);
}

Failure read_report(const void* report, const CallBuffers& buffers) {
  FailureReport found;
  buffers.copy_and_wait(&found, report, sizeof found);
  Failure failure{get(found.exception), get(found.message)};
  const Thread& thread = found.thread;
  const auto position = static_cast<size_t>(found.thread_position);
  const bool is_named = 0 <= thread.batch_axes && thread.batch_axes < thread.rank &&
                        thread.rank <= kMaxRank && position <= failure.message.size();
  if (is_named) failure.message.insert(position, describe(thread));
  return failure;
}

}  // namespace treadle
