// PTX in the form that the executor runs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "memory.h"

namespace standin {

using Word = uint64_t;
using Mask = uint32_t;
constexpr unsigned warp_size = 32;

// A register, or with `constant_bank` a constant. Either is one word for each lane.
using Slot = uint32_t;
constexpr Slot constant_bank = 1u << 31;
enum Special : Slot {
  sink,
  carry,
  laneid,
  tid,
  ntid = tid + 3,
  ctaid = ntid + 3,
  nctaid = ctaid + 3,
  first_register = nctaid + 3,
  unguarded = constant_bank - 1,
};

enum class Space : uint8_t { generic, global, shared, local, parameter };
constexpr Address shared_window = Address{0x71} << 56, local_window = Address{0x72} << 56;

enum class Flow : uint8_t {
  onward,
  poll,        // May see another thread's write, so others get a turn around it.
  collective,  // Waits for the lanes that its last operand names.
  barrier,
  branch,
  table,
  call,
  ret,
  exit,
};

// The values of a running graph's conditions, by handle.
using Conditions = std::map<uint64_t, uint32_t>;

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Mask);

struct Instruction {
  Handler run = nullptr;
  Slot operands[6] = {};
  Slot guard = unguarded;
  uint8_t count = 0;  // Of operands.
  uint8_t mode = 0;   // The handler's own.
  bool negated = false;
  bool starts_block = false;
  Flow flow = Flow::onward;
  Space space = Space::generic;
  int64_t offset = 0;   // Of an address.
  uint32_t target = 0;  // An instruction, or a position in `tables` or `copies`.
  uint32_t rank = 0;    // Lanes reconverge if the lowest rank runs first.
  uint32_t line = 0;
};

struct Extent {
  uint32_t offset, size;
};

struct Copy {
  uint32_t to, from, size;
};

// Nothing recurses, so each function has fixed registers and local memory.
struct Function {
  std::string name;
  bool is_entry = false;
  uint32_t begin = 0, end = 0;
  std::vector<Extent> parameters, results;
  Slot return_address = sink;
  uint32_t max_threads = 1024;
};

struct Program {
  std::string text;
  int version = 0, target = 0;  // 80 for PTX 8.0; 75 for sm_75.
  std::vector<Instruction> code;
  std::map<std::string, Function, std::less<>> functions;
  std::vector<Word> constants;
  std::vector<std::vector<uint32_t>> tables;
  std::vector<std::vector<Copy>> copies;
  std::vector<std::shared_ptr<Allocation>> globals;
  uint32_t registers = first_register, local_size = 0, shared_size = 0;

  ~Program() {
    for (auto& global : globals) memory::forget(*global);
  }
  std::string quote(uint32_t line) const;
};

std::unique_ptr<Program> parse(std::string text, int device);
void rank_instructions(Program&);

}  // namespace standin
