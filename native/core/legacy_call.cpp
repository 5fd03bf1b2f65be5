#include "core/legacy_call.h"

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>

namespace treadle {
namespace {

uint64_t take_word(std::string_view& bytes) {
  uint64_t word;
  std::memcpy(&word, bytes.data(), sizeof word);
  bytes.remove_prefix(sizeof word);
  return word;
}

}  // namespace

LegacyCall::LegacyCall(std::string_view opaque) : table_(opaque) {
  operand_count = take_word(table_);
  output_count = take_word(table_);
  word_count_ = take_word(table_);
}

std::string LegacyCall::run(void** operands, void** results, const CallBuffers& buffers,
                            Launch launch) const {
  std::string_view table = table_;
  std::string_view rest = table.substr((operand_count + 2 * output_count) * sizeof(uint64_t));
  std::vector<uint64_t> words(word_count_);
  for (uint64_t& word : words) word = take_word(rest);
  const Plan* plan = find_plan(rest);
  if (!plan || plan->for_gpu != buffers.is_gpu()) {
    return "RuntimeError: the kernel has not been compiled in this process; trace it here";
  }
  for (size_t k = 0; k < operand_count; ++k) {
    words[take_word(table)] = reinterpret_cast<uintptr_t>(operands[k]);
  }
  for (size_t k = 0; k < output_count; ++k) {
    words[take_word(table)] = reinterpret_cast<uintptr_t>(results[k]);
    buffers.zero(results[k], take_word(table));
  }
  const std::optional<Failure> failure = launch(*plan, words);
  if (!failure) return {};
  return (failure->exception + ": " + failure->message).substr(0, kLegacyReportBytes - 1);
}

void legacy_call(void** results, void** operands, const char* opaque, size_t size, void*) noexcept {
  const LegacyCall call({opaque, size});
  char* report = static_cast<char*>(results[call.output_count]);
  const auto launch = [](const Plan& plan, const std::vector<uint64_t>& words) {
    return run_plan(plan, words.data(), words.size());
  };
  try {
    std::strcpy(report, call.run(operands, results, HostBuffers(), launch).c_str());
  } catch (const std::exception& error) {
    // Only allocation and starting a thread can throw.
    std::snprintf(report, kLegacyReportBytes, "MemoryError: %s", error.what());
  }
}

}  // namespace treadle
