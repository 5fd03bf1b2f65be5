// A few blocks are resident at once, and their warps take turns of random length. Within a warp,
// lanes at the same instruction form a strand, which runs in step until it branches or waits.
#include "ptx/executor.h"

#include <algorithm>
#include <cfenv>
#include <numeric>

#include "error.h"
#include "ptx/warp.h"

namespace standin {
namespace {

constexpr unsigned resident_blocks = 3;
constexpr uint64_t hopeless_polls = 20'000'000;

enum class Waits : uint8_t { no, for_lanes, for_block };

struct Strand {
  uint32_t position;
  Mask lanes;
  Waits waits;
};

// Kept between launches. What the last user left behind serves as garbage.
struct Storage {
  std::vector<Word> registers;
  std::vector<char> local;
};
auto& spare_storage = *new std::vector<Storage>;

class RunningWarp {
 public:
  RunningWarp(Machine& machine, const Function& entry, Bytes shared, Mask lanes)
      : code_(machine.program.code.data()), ragged_(chance.one_in(8)) {
    if (!spare_storage.empty()) {
      storage_ = std::move(spare_storage.back());
      spare_storage.pop_back();
    }
    const Program& program = machine.program;
    size_t words = size_t{program.registers} * warp_size,
           bytes = size_t{program.local_size} * warp_size;
    storage_.registers.resize(std::max(words, storage_.registers.size()), garbage);
    storage_.local.resize(std::max(bytes, storage_.local.size()));
    spoil(storage_.local.data(), bytes);
    auto* constants = const_cast<Word*>(program.constants.data());
    warp = {&machine, {storage_.registers.data(), constants}, shared, storage_.local.data()};
    strands_.push_back({entry.begin, lanes, Waits::no});
  }
  RunningWarp(const RunningWarp&) = delete;
  ~RunningWarp() { spare_storage.push_back(std::move(storage_)); }

  const std::vector<Strand>& strands() const { return strands_; }
  uint32_t line() const { return current_->line; }

  // Returns whether anything could run.
  bool take_turn() {
    bool ran = false;
    for (unsigned left = 1 + chance.below(64); left; --left) {
      Strand* chosen = choose();
      if (!chosen) break;
      Strand strand = *chosen;
      *chosen = strands_.back();
      strands_.pop_back();
      if (ragged_ && strand.lanes == ~0u && chance.one_in(8)) {
        Mask stragglers = chance.bits() & chance.bits() & ~1u;
        add(strand.position, stragglers);
        strand.lanes &= ~stragglers;
      }
      advance(strand.position, strand.lanes);
      ran = true;
      if (polled_ && chance.one_in(2)) break;
    }
    return ran;
  }

  // PTX releases a barrier that waits only for lanes that have ended. Tells whether there was one.
  bool pass_warp_barrier() {
    if (strands_.size() != 1 || strands_[0].waits != Waits::for_lanes) return false;
    bool has_only_a_mask = code_[strands_[0].position].count == 1;
    if (has_only_a_mask) pass_barrier();
    return has_only_a_mask;
  }

  void pass_barrier() {
    for (Strand strand : std::exchange(strands_, {})) add(strand.position + 1, strand.lanes);
  }

  Warp warp;

 private:
  // Lanes that poll in a loop may be waiting for others of their warp, which must then get a turn.
  Strand* choose() {
    bool at_random = (ragged_ && chance.one_in(4)) || (spinning_ && chance.one_in(2));
    spinning_ = false;
    Strand* chosen = nullptr;
    unsigned seen = 0;
    for (Strand& strand : strands_) {
      if (strand.waits != Waits::no) continue;
      if (at_random ? chance.one_in(++seen)
                    : !chosen || code_[strand.position].rank < code_[chosen->position].rank)
        chosen = &strand;
    }
    return chosen;
  }

  void add(uint32_t position, Mask lanes, Waits waits = Waits::no) {
    if (!lanes) return;
    for (Strand& other : strands_)
      if (other.position == position && other.waits == waits) {
        other.lanes |= lanes;
        return;
      }
    strands_.push_back({position, lanes, waits});
  }

  void jump(uint32_t target, Mask lanes) {
    if (lanes && polled_ && code_[target].rank <= current_->rank) {
      spinning_ = true, polled_ = false;
      require(++warp.machine->idle_polls < hopeless_polls, launch_timeout,
              "deadlock: threads poll memory that nothing changes");
    }
    add(target, lanes);
  }

  Mask enabled(const Instruction& instruction, Mask lanes) const {
    if (instruction.guard == unguarded) return lanes;
    const Word* guard = warp[instruction.guard];
    Mask set = 0;
    each_lane(lanes, [&](unsigned lane) { set |= Mask(guard[lane] & 1) << lane; });
    return instruction.negated ? lanes & ~set : set;
  }

  // To the end of the basic block at most.
  void advance(uint32_t position, Mask lanes) {
    unsigned count = __builtin_popcount(lanes);
    for (;;) {
      const Instruction& instruction = *(current_ = &code_[position]);
      Mask active = enabled(instruction, lanes);
      thread_instructions += count;
      if (instruction.flow != Flow::onward) {
        if (lanes & ~active) jump(position + 1, lanes & ~active);
        if (active) control(instruction, position, active);
        return;
      }
      if (active) instruction.run(warp, instruction, active);
      if (code_[++position].starts_block) return jump(position, lanes);
    }
  }

  void control(const Instruction& instruction, uint32_t position, Mask lanes) {
    Word* operand = warp[instruction.operands[0]];
    switch (instruction.flow) {
      case Flow::poll:
        instruction.run(warp, instruction, lanes);
        polled_ = true;
        return add(position + 1, lanes);
      case Flow::collective: return gather(instruction, position, lanes);
      case Flow::barrier: return add(position, lanes, Waits::for_block);
      case Flow::branch: return jump(instruction.target, lanes);
      case Flow::table:
        return each_lane(lanes, [&](unsigned lane) {
          auto& table = warp.machine->program.tables[instruction.target];
          require(uint32_t(operand[lane]) < table.size(), illegal_instruction, "a wild jump");
          jump(table[uint32_t(operand[lane])], 1u << lane);
        });
      case Flow::call:
        each_lane(lanes, [&](unsigned lane) { operand[lane] = position + 1; });
        return add(instruction.target, lanes);
      case Flow::ret:
        return each_lane(lanes, [&](unsigned lane) { add(operand[lane], 1u << lane); });
      default: warp.machine->idle_polls = 0;
    }
  }

  // Runs a collective for each set of lanes that is now complete.
  void gather(const Instruction& instruction, uint32_t position, Mask arrived) {
    for (Strand& other : strands_)
      if (other.position == position && other.waits == Waits::for_lanes) {
        arrived |= other.lanes;
        other = strands_.back();
        strands_.pop_back();
        break;
      }
    const Word* named = warp[instruction.operands[instruction.count - 1]];
    for (Mask unseen = arrived; unseen;) {
      Mask members = named[__builtin_ctz(unseen)], agreeing = 0;
      each_lane(unseen,
                [&](unsigned lane) { agreeing |= Mask{Mask(named[lane]) == members} << lane; });
      require(!(agreeing & ~members), illegal_instruction, "a lane is not in its own mask");
      unseen &= ~agreeing;
      if (agreeing != members) continue;
      instruction.run(warp, instruction, members);
      add(position + 1, members);
      arrived &= ~members;
    }
    add(position, arrived, Waits::for_lanes);
  }

  const Instruction* code_;
  const Instruction* current_ = code_;
  Storage storage_;
  std::vector<Strand> strands_;
  bool ragged_;  // Its lanes part company for no reason, as they may since Volta.
  bool polled_ = false, spinning_ = false;
};

void set_triple(Warp& warp, Slot first, unsigned lane, uint64_t flat,
                const std::array<uint32_t, 3>& extents) {
  for (unsigned axis = 0; axis < 3; ++axis) {
    uint64_t rest = flat < extents[axis] ? 0 : flat / extents[axis];
    warp[first + axis][lane] = flat - rest * extents[axis];
    warp[first + 3 + axis][lane] = extents[axis];
    flat = rest;
  }
}

class Block {
 public:
  Block(Machine& machine, const Launch& launch, uint64_t index)
      : program_(machine.program), index_(index), shared_(program_.shared_size) {
    spoil(shared_.data(), shared_.size());
    unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
    for (unsigned first = 0; first < threads; first += warp_size) {
      Mask lanes = threads - first >= warp_size ? ~0u : (1u << (threads - first)) - 1;
      Bytes shared{shared_.data(), shared_.size()};
      warps_.push_back(std::make_unique<RunningWarp>(machine, *launch.entry, shared, lanes));
      Warp& warp = warps_.back()->warp;
      each_lane(lanes, [&](unsigned lane) {
        warp[laneid][lane] = lane;
        set_triple(warp, tid, lane, first + lane, launch.block);
        set_triple(warp, ctaid, lane, index, launch.grid);
      });
    }
  }

  bool has_finished() const { return warps_.empty(); }

  void take_turn() {
    size_t first = chance.below(warps_.size());
    for (size_t k = 0; k < warps_.size(); ++k) {
      auto warp = warps_.begin() + (first + k) % warps_.size();
      try {
        if (!(*warp)->take_turn() && !(*warp)->pass_warp_barrier()) continue;
      } catch (const Error& error) {
        fail(error.code, error.reason, (*warp)->line());
      }
      if ((*warp)->strands().empty()) warps_.erase(warp);
      return;
    }
    pass_barrier();
  }

 private:
  [[noreturn]] void fail(Code code, const std::string& reason, uint32_t line) const {
    throw Error{code,
                reason + ", in block " + std::to_string(index_) + ", " + program_.quote(line)};
  }

  // Nothing can run, so every thread that has not ended must be at the same barrier.
  void pass_barrier() {
    const Instruction* barrier = nullptr;
    for (auto& warp : warps_)
      for (auto& strand : warp->strands())
        if (strand.waits == Waits::for_lanes)
          fail(launch_timeout, "deadlock: a mask names a lane that never arrives",
               program_.code[strand.position].line);
    for (auto& warp : warps_)
      for (auto& strand : warp->strands()) {
        const Instruction* own = &program_.code[strand.position];
        if (!barrier) barrier = own;
        bool must_be_same = own->mode || barrier->mode;
        if (own->operands[0] != barrier->operands[0] || (must_be_same && own != barrier))
          fail(launch_timeout, "deadlock: threads wait at different barriers", own->line);
      }
    for (auto& warp : warps_) warp->pass_barrier();
  }

  const Program& program_;
  uint64_t index_;
  std::vector<char> shared_;
  std::vector<std::unique_ptr<RunningWarp>> warps_;
};

// The calling thread may be one of XLA's, which flush subnormals.
class DefaultFloatMode {
 public:
  DefaultFloatMode() { std::fegetenv(&saved_), std::fesetenv(FE_DFL_ENV); }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

void execute(const Launch& launch, Conditions* conditions) {
  DefaultFloatMode float_mode;
  std::vector<char> parameters = launch.parameters;
  Machine machine{
      *launch.program, launch.device, {parameters.data(), parameters.size()}, conditions};

  uint64_t blocks = uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  uint64_t next = chance.bits() % blocks, stride = chance.bits() % blocks;
  while (std::gcd(stride, blocks) != 1) ++stride;

  std::vector<std::unique_ptr<Block>> resident;
  try {
    for (uint64_t started = 0; started < blocks || !resident.empty();) {
      for (; started < blocks && resident.size() < resident_blocks; ++started)
        resident.push_back(
            std::make_unique<Block>(machine, launch, next = (next + stride) % blocks));
      auto block = resident.begin() + chance.below(resident.size());
      (*block)->take_turn();
      if ((*block)->has_finished()) resident.erase(block);
    }
  } catch (Error& error) {
    error.reason = "kernel " + launch.entry->name + ": " + error.reason;
    throw;
  }
}

}  // namespace standin
