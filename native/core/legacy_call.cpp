#include "core/legacy_call.h"

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>
#include <string_view>
#include <vector>

#include "core/plan.h"

namespace treadle {
namespace {

uint64_t take_word(std::string_view& bytes) {
  uint64_t word;
  std::memcpy(&word, bytes.data(), sizeof word);
  bytes.remove_prefix(sizeof word);
  return word;
}

void write_report(void* report, const char* exception, const char* message) {
  std::snprintf(static_cast<char*>(report), kLegacyReportBytes, "%s: %s", exception, message);
}

}  // namespace

void legacy_call(void** results, void** operands, const char* opaque, size_t size, void*) noexcept {
  std::string_view table(opaque, size);
  const size_t operand_count = take_word(table);
  const size_t output_count = take_word(table);
  const size_t word_count = take_word(table);
  void* report = results[output_count];
  *static_cast<char*>(report) = '\0';
  try {
    std::string_view rest = table.substr((operand_count + 2 * output_count) * sizeof(uint64_t));
    std::vector<uint64_t> words(word_count);
    for (uint64_t& word : words) word = take_word(rest);
    const Plan* plan = find_plan(rest);
    if (!plan) {
      return write_report(report, "RuntimeError",
                          "the kernel has not been compiled in this process; trace it here");
    }
    for (size_t k = 0; k < operand_count; ++k) {
      words[take_word(table)] = reinterpret_cast<uintptr_t>(operands[k]);
    }
    for (size_t k = 0; k < output_count; ++k) {
      words[take_word(table)] = reinterpret_cast<uintptr_t>(results[k]);
      if (const size_t zeros = take_word(table)) std::memset(results[k], 0, zeros);
    }
    if (const auto failure = run_plan(*plan, words.data(), words.size())) {
      write_report(report, failure->exception.c_str(), failure->message.c_str());
    }
  } catch (const std::exception& error) {
    write_report(report, "MemoryError", error.what());  // Only allocation can throw.
  }
}

}  // namespace treadle
