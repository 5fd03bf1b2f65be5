// Private copies of a launch's counters, one for each part that runs ahead of its turn.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/slots.h"
#include "core/sums/scratch.h"

namespace treadle {

// A copy mirrors all the bytes from a counter's lowest address to its highest. So strides stay as
// the code was compiled for, and indices or arrays that share a cell share it in the copy too.
class CounterCopies {
 public:
  CounterCopies(const std::vector<Counter>& counters, const uint64_t* args, size_t words);

  // False if counters with cells of different sizes overlap.
  bool are_possible() const { return possible_; }
  size_t bytes_each() const { return bytes_each_; }

  // Returns false if there is no memory for them.
  bool allocate(int copies);
  void clear(int copy) const;
  // The launch's arguments, with the copy in place of the counters.
  std::vector<uint64_t> arguments(int copy) const;
  // Turns the counts in [first, last) into starting values, and adds them all to the real counters.
  void scan(int first, int last) const;

 private:
  struct Span {
    uint64_t begin, end;
    int cell_size;
    size_t offset;  // In a copy.
  };

  char* mirror(int copy, const Span& span, uint64_t address) const;
  template <class Cell>
  void scan(const Span& span, uint64_t begin, uint64_t end, int first, int last) const;

  const std::vector<Counter>& counters_;
  const uint64_t* const args_;
  const size_t words_;
  std::vector<Span> spans_;  // Disjoint, in order.
  size_t bytes_each_ = 0;
  bool possible_ = true;
  std::optional<sums::Loan> memory_;
};

}  // namespace treadle
