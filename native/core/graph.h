// Launches, copies, branches and loops that are recorded once and replayed many times.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "core/plan.h"
#include "core/strided_copy.h"

namespace treadle {

// An integer in memory, which is read each time that a graph reaches it.
struct Flag {
  const char* address;
  int bytes;

  bool is_set() const;
};

// Its owner keeps alive all the memory that it names.
struct Graph {
  struct Launch {
    std::shared_ptr<const Plan> plan;
    std::vector<uint64_t> args;
  };
  struct Branch {
    Flag flag;
    std::shared_ptr<const Graph> on_true, on_false;
  };
  struct Loop {
    Flag flag;
    std::shared_ptr<const Graph> body;
  };

  std::vector<std::variant<Launch, StridedCopy, Branch, Loop>> nodes;
  bool prints = false;
};

// Stops at the first failure, which is empty if it comes from this thread's Interruption.
std::optional<Failure> run_graph(const Graph& graph);

}  // namespace treadle
