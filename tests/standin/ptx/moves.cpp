// Instructions that serve every type: moves, selections and comparisons.
#include "error.h"
#include "ptx/opcode.h"

namespace standin {
namespace {

Word same(Word a) { return a; }
Word select(Word a, Word b, bool first) { return first ? a : b; }

void pack(Warp& warp, const Instruction& instruction, Mask mask) {
  unsigned bits = instruction.mode;
  each_lane(mask, [&](unsigned lane) {
    Word whole = 0;
    for (unsigned k = instruction.count - 1; k > 0; --k)
      whole = whole << bits | (warp[instruction.operands[k]][lane] & ((Word{1} << bits) - 1));
    warp[instruction.operands[0]][lane] = whole;
  });
}

void unpack(Warp& warp, const Instruction& instruction, Mask mask) {
  unsigned parts = instruction.count - 1;
  each_lane(mask, [&](unsigned lane) {
    Word whole = warp[instruction.operands[parts]][lane];
    for (unsigned k = 0; k < parts; ++k)
      warp[instruction.operands[k]][lane] = whole >> k * instruction.mode;
  });
}

enum Relation { less = 1, equal = 2, greater = 4, unordered = 8 };

template <class T>
bool compare(T a, T b, Mode accepted) {
  unsigned relation = (a < b) * less | (a == b) * equal | (a > b) * greater;
  return (relation ? relation : unsigned{unordered}) & accepted.value;
}

Handler decode_comparison(Opcode& opcode, Instruction& instruction) {
  // Each name's position, plus one, is the set of relations that it accepts.
  instruction.mode = 1 + opcode.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                          "equ", "leu", "gtu", "neu", "geu"});
  if (!instruction.mode && opcode.type.kind == 'u')
    instruction.mode = 1 + opcode.take_one({"lo", "eq", "ls", "hi", "ne", "hs"});
  if (!instruction.mode || instruction.count != 3) return nullptr;
  return for_number(opcode.type, LANEWISE(compare));
}

void nothing(Warp&, const Instruction&, Mask) {}
void trap(Warp&, const Instruction&, Mask) { throw Error{launch_failed, "a trap"}; }

}  // namespace

Handler decode_move(Opcode& opcode, Instruction& instruction, bool unpacks) {
  if (opcode.name == "mov") {
    if (instruction.count < 2) return nullptr;
    if (instruction.count == 2) return lanewise<same>;
    instruction.mode = opcode.type.bits / (instruction.count - 1);
    return unpacks ? unpack : pack;
  }
  if (opcode.name == "selp") return lanewise<select>;
  if (opcode.name == "setp") return decode_comparison(opcode, instruction);
  if (opcode.name == "trap") return trap;
  if (opcode.name == "fence" || opcode.name == "membar" || opcode.name == "nanosleep") {
    opcode.take_one({"sc", "acq_rel", "acquire", "release"});
    opcode.take_one({"cta", "gl", "gpu", "sys"});
    return nothing;
  }
  return nullptr;
}

}  // namespace standin
