// Loads, stores and atomics, each checked for alignment and bounds.
#include <cstdio>

#include "error.h"
#include "ptx/opcode.h"

namespace standin {
namespace {

[[noreturn]] void refuse(Code code, const std::string& reason, Address address, unsigned lane) {
  char place[64];
  std::snprintf(place, sizeof place, "lane %u at %#llx: ", lane, (unsigned long long)address);
  throw Error{code, place + reason};
}

char* reach_afresh(Machine& machine, Address address, unsigned size, unsigned lane) {
  try {
    const Allocation& found = memory::reached(machine.device, address);
    // Narrow atomics work on the enclosing word, which may pass the end.
    require(size == 4 || found.holds(address, size), illegal_address, "past the allocation's end");
    machine.recent[machine.replaced++ % std::size(machine.recent)] = found;
    return found.at(address);
  } catch (const Error& error) {
    refuse(error.code, error.reason, address, lane);
  }
}

bool in_window(Address address, Address window) { return (address ^ window) >> 32 == 0; }

struct Place {
  char* bytes;
  Space space;
};

inline Place reach(Warp& warp, Space space, Address address, unsigned size, unsigned lane) {
  Machine& machine = *warp.machine;
  if (address & (size - 1)) refuse(misaligned_address, "a misaligned access", address, lane);
  if (space == Space::generic) {
    space = in_window(address, local_window)    ? Space::local
            : in_window(address, shared_window) ? Space::shared
                                                : Space::global;
    if (space != Space::global) address = uint32_t(address);
  }
  if (space == Space::global) {
    for (auto& known : machine.recent)
      if (address - known.start < known.size && address - known.start + size <= known.size)
        return {known.at(address), space};
    return {reach_afresh(machine, address, size, lane), space};
  }
  Bytes area = space == Space::local    ? Bytes{warp.local_of(lane), machine.program.local_size}
               : space == Space::shared ? warp.shared
                                        : machine.parameters;
  if (address >= area.size || address + size > area.size)
    refuse(illegal_address, "outside local, shared or parameter memory", address, lane);
  return {area.data + address, space};
}

template <class T>
void load(Warp& warp, const Instruction& instruction, Mask mask) {
  unsigned count = instruction.count - 1;
  const Word* base = warp[instruction.operands[count]];
  each_lane(mask, [&](unsigned lane) {
    Address address = base[lane] + instruction.offset;
    char* bytes = reach(warp, instruction.space, address, count * sizeof(T), lane).bytes;
    for (unsigned k = 0; k < count; ++k) {
      T value;
      std::memcpy(&value, bytes + k * sizeof(T), sizeof(T));
      warp[instruction.operands[k]][lane] = to_word(value);
    }
  });
}

template <class T>
void store(Warp& warp, const Instruction& instruction, Mask mask) {
  unsigned count = instruction.count - 1;
  const Word* base = warp[instruction.operands[0]];
  each_lane_shuffled(mask, [&](unsigned lane) {
    Address address = base[lane] + instruction.offset;
    Place place = reach(warp, instruction.space, address, count * sizeof(T), lane);
    for (unsigned k = 0; k < count; ++k)
      std::memcpy(place.bytes + k * sizeof(T), &warp[instruction.operands[k + 1]][lane], sizeof(T));
    if (place.space != Space::local) warp.machine->idle_polls = 0;
  });
}

enum Update { plus, least, most, both, either, differing, exchange, compare_and_swap };

float flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0f, value) : value;
}

template <class T>
T updated(unsigned update, T old, T value, T replacement, Space space) {
  if constexpr (std::is_same_v<T, float>) {
    float sum = space == Space::global ? flushed(flushed(old) + flushed(value)) : old + value;
    return sum == sum ? sum : from_word<float>(0x7FFFFFFF);
  } else if constexpr (!std::is_integral_v<T>) {
    return T(old + value);
  } else {
    switch (update) {
      case plus: return Word(old) + Word(value);
      case least: return std::min(old, value);
      case most: return std::max(old, value);
      case both: return old & value;
      case either: return old | value;
      case differing: return old ^ value;
      case exchange: return value;
      default: return old == value ? replacement : old;
    }
  }
}

template <class T>
void atomic(Warp& warp, const Instruction& instruction, Mask mask) {
  each_lane_shuffled(mask, [&](unsigned lane) {
    auto operand = [&](unsigned k) -> Word& { return warp[instruction.operands[k]][lane]; };
    Place place = reach(warp, instruction.space, operand(1) + instruction.offset, sizeof(T), lane);
    if (place.space == Space::local) refuse(illegal_address, "a local atomic", operand(1), lane);
    T old;
    std::memcpy(&old, place.bytes, sizeof(T));
    T now = updated(instruction.mode, old, from_word<T>(operand(2)), from_word<T>(operand(3)),
                    place.space);
    std::memcpy(place.bytes, &now, sizeof(T));
    if (to_word(now) != to_word(old)) warp.machine->idle_polls = 0;
    operand(0) = to_word(old);
  });
}

Word add_window(Word address, Mode top) { return address + (Word{top.value} << 56); }

Space take_space(Opcode& opcode) {
  if (opcode.take("global") || opcode.take("const")) return Space::global;
  if (opcode.take("shared")) return Space::shared;
  if (opcode.take("local")) return Space::local;
  return opcode.take("param") ? Space::parameter : Space::generic;
}

Handler decode_atomic(Opcode& opcode, Instruction& instruction) {
  int update = opcode.take_one({"add", "min", "max", "and", "or", "xor", "exch", "cas"});
  if (update < 0 || (opcode.type.kind == 'f' && update != plus)) return nullptr;
  if (opcode.type.kind == 'f' && opcode.type.bits == 16 && !opcode.take("noftz")) return nullptr;
  if (opcode.name == "red") {
    std::copy_backward(instruction.operands, instruction.operands + 2, instruction.operands + 3);
    instruction.operands[0] = sink;
  }
  instruction.mode = update;
  instruction.flow = Flow::poll;
  return for_number(opcode.type, HANDLER(atomic));
}

}  // namespace

void copy_parameters(Warp& warp, const Instruction& instruction, Mask mask) {
  each_lane(mask, [&](unsigned lane) {
    char* local = warp.local_of(lane);
    for (auto& copy : warp.machine->program.copies[instruction.target])
      std::memcpy(local + copy.to, local + copy.from, copy.size);
  });
}

void set_condition(Warp& warp, const Instruction& instruction, Mask mask) {
  each_lane(mask, [&](unsigned lane) {
    auto argument = [&](unsigned k) {
      return warp.local_of(lane) + warp[instruction.operands[k]][lane];
    };
    uint64_t handle;
    std::memcpy(&handle, argument(0), sizeof handle);
    Conditions* conditions = warp.machine->conditions;
    require(conditions && conditions->count(handle), launch_failed,
            "not a condition of this graph");
    std::memcpy(&conditions->at(handle), argument(1), sizeof(uint32_t));
  });
}

Handler decode_access(Opcode& opcode, Instruction& instruction) {
  Space space = take_space(opcode);
  if (opcode.name == "cvta") {
    if (space == Space::generic || space == Space::parameter) return nullptr;
    Address window = space == Space::shared  ? shared_window
                     : space == Space::local ? local_window
                                             : 0;
    instruction.mode = (opcode.take("to") ? -window : window) >> 56;
    return lanewise<add_window>;
  }
  // The parser has already placed the parameters of device functions in local memory.
  if (space != Space::parameter || instruction.space != Space::local) instruction.space = space;
  if (opcode.take_one({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0)
    instruction.flow = Flow::poll;
  opcode.take_one({"cta", "gpu", "sys"});
  if (opcode.name == "atom" || opcode.name == "red") return decode_atomic(opcode, instruction);

  unsigned count = opcode.take("v2") ? 2 : opcode.take("v4") ? 4 : 1;
  if (instruction.count != count + 1) return nullptr;
  Type bits{opcode.type.kind == 'f' ? 'b' : opcode.type.kind, opcode.type.bits};
  if (opcode.name == "st") return for_integer(bits, HANDLER(store));
  opcode.take("nc");
  return for_integer(bits, HANDLER(load));
}

}  // namespace standin
