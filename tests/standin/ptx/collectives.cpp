// Instructions across a warp. The executor calls each with exactly the lanes that its mask names.
#include "ptx/opcode.h"

namespace standin {
namespace {

void give(Warp& warp, Slot slot, Mask mask, Word value) {
  each_lane(mask, [&](unsigned lane) { warp[slot][lane] = value; });
}

void active_mask(Warp& warp, const Instruction& instruction, Mask mask) {
  give(warp, instruction.operands[0], mask, mask);
}

enum Shuffle { up, down, butterfly, indexed };

void shuffle(Warp& warp, const Instruction& instruction, Mask mask) {
  const Slot* sources = instruction.operands + instruction.count - 4;
  uint32_t values[warp_size];
  for (unsigned lane = 0; lane < warp_size; ++lane)
    values[lane] = mask >> lane & 1 ? warp[sources[0]][lane] : garbage;
  each_lane(mask, [&](int lane) {
    int step = warp[sources[1]][lane] & 31, clamp = warp[sources[2]][lane] & 31;
    int segment = warp[sources[2]][lane] >> 8 & 31;
    int first = lane & segment, last = first | (clamp & ~segment);
    int from = instruction.mode == up          ? lane - step
               : instruction.mode == down      ? lane + step
               : instruction.mode == butterfly ? lane ^ step
                                               : first | (step & ~segment);
    bool valid = instruction.mode == up ? from >= last : from <= last;
    warp[instruction.operands[0]][lane] = values[valid ? from : lane];
    if (instruction.count == 6) warp[instruction.operands[1]][lane] = valid;
  });
}

enum Vote { ballot, all, any, uniform };

void vote(Warp& warp, const Instruction& instruction, Mask mask) {
  Mask ayes = 0;
  each_lane(mask,
            [&](unsigned lane) { ayes |= (warp[instruction.operands[1]][lane] & 1) << lane; });
  Word results[] = {ayes, ayes == mask, ayes != 0, ayes == mask || ayes == 0};
  give(warp, instruction.operands[0], mask, results[instruction.mode]);
}

template <class T>
void match_any(Warp& warp, const Instruction& instruction, Mask mask) {
  const Word* keys = warp[instruction.operands[1]];
  while (mask) {
    Mask peers = 0;
    T key = keys[__builtin_ctz(mask)];
    each_lane(mask, [&](unsigned lane) { peers |= Mask{T(keys[lane]) == key} << lane; });
    give(warp, instruction.operands[0], peers, peers);
    mask &= ~peers;
  }
}

void meet(Warp&, const Instruction&, Mask) {}

}  // namespace

Handler decode_collective(Opcode& opcode, Instruction& instruction) {
  auto name = opcode.name;
  if (name == "activemask") return active_mask;
  if (!opcode.take("sync")) return nullptr;
  instruction.flow = Flow::collective;
  if (name == "bar" && opcode.take("warp")) return meet;
  if (name == "bar" || name == "barrier") {
    instruction.mode = opcode.take("aligned") || name == "bar";
    instruction.flow = Flow::barrier;
    return instruction.count == 1 ? meet : nullptr;
  }
  if (name == "match")
    return opcode.take("any") ? for_integer(opcode.type, HANDLER(match_any)) : nullptr;
  int mode = name == "shfl" ? opcode.take_one({"up", "down", "bfly", "idx"})
                            : opcode.take_one({"ballot", "all", "any", "uni"});
  instruction.mode = mode;
  if (mode < 0) return nullptr;
  return name == "vote" ? vote : instruction.count >= 5 ? shuffle : nullptr;
}

}  // namespace standin
