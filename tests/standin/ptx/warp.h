// What an instruction's handler sees, and the means to write one as a function of one lane.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "chance.h"
#include "ptx/half.h"
#include "ptx/program.h"

namespace standin {

struct Bytes {
  char* data = nullptr;
  uint64_t size = 0;
};

// Shared by the warps of one launch.
struct Machine {
  const Program& program;
  int device;
  Bytes parameters;
  Conditions* conditions;
  Allocation recent[4] = {};
  unsigned replaced = 0;
  uint64_t idle_polls = 0;  // Since global or shared memory last changed.
};

struct Warp {
  Machine* machine;
  Word* banks[2];
  Bytes shared;
  char* local;

  Word* operator[](Slot slot) const {
    return banks[slot >> 31] + size_t{slot & ~constant_bank} * warp_size;
  }
  char* local_of(unsigned lane) const { return local + size_t{lane} * machine->program.local_size; }
};

template <class Visit>
inline void each_lane(Mask mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(__builtin_ctz(mask));
}

template <class Visit>
inline void each_lane_shuffled(Mask mask, Visit visit) {
  if (!(mask & (mask - 1))) return each_lane(mask, visit);
  unsigned bits = chance.bits() >> 16, lane = bits & 31, stride = bits >> 5 | 1;
  for (unsigned k = 0; k < warp_size; ++k, lane = (lane + stride) & 31)
    if (mask >> lane & 1) visit(lane);
}

template <class T>
inline T from_word(Word word) {
  if constexpr (std::is_same_v<T, bool>) {
    return word & 1;
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), &word, sizeof value);
    return value;
  }
}

// Integers are extended by their own sign, as a load or conversion into a wider register needs.
template <class T>
inline Word to_word(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Word>(value);
  } else {
    Word word = 0;
    std::memcpy(&word, &value, sizeof value);
    return word;
  }
}

// The last parameter of a lane's function may be this, to receive `Instruction::mode`.
struct Mode {
  unsigned value;
};

template <auto function, class Result, class... Arguments, size_t... k>
inline void map_lanes(Warp& warp, const Instruction& instruction, Mask mask,
                      Result (*)(Arguments...), std::index_sequence<k...>) {
  Word* result = warp[instruction.operands[0]];
  const Word* sources[] = {warp[instruction.operands[k + 1]]...};
  Word mode = instruction.mode;
  each_lane(mask, [&](unsigned lane) {
    result[lane] = to_word(function(
        from_word<Arguments>(std::is_same_v<Arguments, Mode> ? mode : sources[k][lane])...));
  });
}

template <class Result, class... Arguments>
constexpr size_t arity(Result (*)(Arguments...)) {
  return sizeof...(Arguments);
}

template <auto function>
void lanewise(Warp& warp, const Instruction& instruction, Mask mask) {
  map_lanes<function>(warp, instruction, mask, function,
                      std::make_index_sequence<arity(function)>());
}

}  // namespace standin
