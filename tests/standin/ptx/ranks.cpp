// Orders instructions so that lanes reconverge if the lowest runs first: callees before their
// callers, and within a function a weak topological order (Bourdoncle, 1993), in which each loop
// comes before everything that follows it.
#include <climits>

#include "error.h"
#include "ptx/program.h"

namespace standin {
namespace {

class Ranker {
 public:
  explicit Ranker(Program& program)
      : program_(program), code_(program.code), depth_(code_.size()), state_(code_.size()) {}

  void rank() {
    for (auto& [name, function] : program_.functions) code_[function.begin].starts_block = true;
    for (uint32_t k = 0; k < code_.size(); ++k)
      if (code_[k].flow >= Flow::branch) {
        for (uint32_t next : successors_of(k)) code_[next].starts_block = true;
        if (k + 1 < code_.size()) code_[k + 1].starts_block = true;
      }
    for (auto& [name, function] : program_.functions) rank_function(function.begin);
  }

 private:
  enum State : char { unseen, open, ranked };

  std::vector<uint32_t> successors_of(uint32_t position) const {
    const Instruction& last = code_[position];
    std::vector<uint32_t> found;
    if (last.flow == Flow::table) found = program_.tables[last.target];
    if (last.flow == Flow::branch) found = {last.target};
    if (last.flow < Flow::branch || last.flow == Flow::call || last.guard != unguarded)
      found.push_back(position + 1);
    return found;
  }

  uint32_t last_of(uint32_t block) const {
    while (block + 1 < code_.size() && !code_[block + 1].starts_block) ++block;
    return block;
  }

  void rank_function(uint32_t begin) {
    require(state_[begin] != open, invalid_ptx, "the stand-in cannot run recursive functions");
    if (state_[begin] == ranked) return;
    state_[begin] = open;
    std::vector<uint32_t> backwards;
    visit(begin, backwards);
    for (uint32_t block : backwards)
      if (auto& last = code_[last_of(block)]; last.flow == Flow::call) rank_function(last.target);
    for (auto block = backwards.rbegin(); block != backwards.rend(); ++block)
      for (uint32_t k = *block, last = last_of(k); k <= last; ++k) code_[k].rank = next_rank_++;
    state_[begin] = ranked;
  }

  unsigned visit(uint32_t block, std::vector<uint32_t>& backwards) {
    stack_.push_back(block);
    unsigned head = depth_[block] = ++visits_;
    bool loops = false;
    auto successors = successors_of(last_of(block));
    for (uint32_t next : successors) {
      unsigned lowest = depth_[next] ? depth_[next] : visit(next, backwards);
      if (lowest <= head) head = lowest, loops = true;
    }
    if (head != depth_[block]) return head;
    depth_[block] = UINT_MAX;
    for (; stack_.back() != block; stack_.pop_back()) depth_[stack_.back()] = 0;
    stack_.pop_back();
    if (loops)
      for (uint32_t next : successors)
        if (!depth_[next]) visit(next, backwards);
    backwards.push_back(block);
    return head;
  }

  const Program& program_;
  std::vector<Instruction>& code_;
  std::vector<unsigned> depth_;
  std::vector<State> state_;
  std::vector<uint32_t> stack_;
  unsigned visits_ = 0, next_rank_ = 0;
};

}  // namespace

void rank_instructions(Program& program) { Ranker(program).rank(); }

}  // namespace standin
