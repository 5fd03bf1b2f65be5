#pragma once

#include <array>

#include "ptx/program.h"

namespace standin {

struct Launch {
  std::shared_ptr<const Program> program;
  const Function* entry;
  int device;
  std::array<uint32_t, 3> grid, block;
  std::vector<char> parameters;
};

inline uint64_t thread_instructions = 0;

// Runs the whole grid. Throws at the first fault.
void execute(const Launch&, Conditions*);

}  // namespace standin
