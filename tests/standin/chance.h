#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace standin {

// The one source of every order that hardware leaves open.
class Chance {
 public:
  void seed(uint64_t value) { state_ = value; }

  uint64_t bits() {
    state_ = state_ * 6364136223846793005u + 1442695040888963407u;
    return state_ >> 32;
  }
  uint64_t below(uint64_t limit) { return bits() * limit >> 32; }
  bool one_in(uint64_t count) { return below(count) == 0; }

 private:
  uint64_t state_ = 0;
};

inline Chance chance;

// Far from zero as any integer, float or address.
constexpr uint64_t garbage = 0xD5D5D5D5D5D5D5D5;

inline void spoil(void* bytes, size_t size) {
  if (size) std::memset(bytes, garbage & 0xFF, size);
}

}  // namespace standin
