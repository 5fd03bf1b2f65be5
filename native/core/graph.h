// A trace's native form: launches, copies, branches and loops that are replayed many times.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/plan.h"
#include "core/strided_copy.h"

namespace treadle {

// An offset from one of the words that each replay is given, such as the address of an XLA buffer.
struct Address {
  static constexpr int32_t kAbsolute = -1;

  int32_t base;
  uint64_t offset;
};

// Its owner keeps alive all the memory that it names.
struct Graph {
  struct Launch {
    std::shared_ptr<const Plan> plan;
    std::vector<uint64_t> args;
    std::vector<std::pair<uint32_t, int32_t>> relocations;  // A position in `args`, and its base.
  };
  struct Copy {
    Address target, source;
    StridedCopy layout;
  };
  struct Clear {
    Address target;
    size_t bytes;
  };
  // An integer, which is read each time that a replay reaches it.
  struct Flag {
    Address address;
    int bytes;
  };
  struct Branch {
    Flag flag;
    std::shared_ptr<const Graph> on_true, on_false;
  };
  struct Loop {
    Flag flag;
    std::shared_ptr<const Graph> body;
  };

  std::vector<std::variant<Launch, Copy, Clear, Branch, Loop>> nodes;
  std::vector<std::pair<uint64_t, uint64_t>> written;  // Ranges of addresses, if they are known.
  bool prints = false;
  size_t most_relocated_words = 0;  // Of any launch, nested ones included.
};

// Does a graph's work on a device other than the host.
class GraphDevice {
 public:
  virtual std::optional<Failure> launch(const Plan& plan, const uint64_t* args, size_t words) = 0;
  virtual void copy(const StridedCopy& layout, char* target, const char* source) = 0;
  virtual void clear(char* target, size_t bytes) = 0;
  virtual bool is_set(const char* flag, int bytes) = 0;

 protected:
  ~GraphDevice() = default;
};

// Each stops at the first failure, which is empty if it comes from this thread's Interruption.
std::optional<Failure> run_graph(const Graph& graph, const uint64_t* bases = nullptr);
std::optional<Failure> run_graph(const Graph& graph, const uint64_t* bases, GraphDevice& device);

}  // namespace treadle
