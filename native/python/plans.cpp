// Building plans from Python. The runner trusts a plan, so everything is checked here.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "core/interruption.h"
#include "core/report.h"
#include "core/sums.h"
#include "python/bindings.h"

namespace treadle {
namespace {

// In the order of their enums.
constexpr std::string_view kScalarNames[] = {"i8",  "u8",  "i16", "u16", "i32", "u32",
                                             "i64", "u64", "f16", "f32", "f64", "bf16"};
constexpr std::string_view kUpdateNames[] = {"add", "min", "max",         "and",
                                             "or",  "xor", "ordered_add", "settle"};

// A guess of zero would make a launch of any size look brief.
constexpr float kLeastNsPerThread = 0.05f;

// The only thread on which Python handles signals.
unsigned long main_thread = 0;

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

template <class Enum, size_t N>
Enum named(const std::string_view (&names)[N], std::string_view name, const char* what) {
  const auto found = std::find(names, names + N, name);
  if (found == names + N) throw std::invalid_argument("'" + std::string(name) + "' is no " + what);
  return static_cast<Enum>(found - names);
}

nb::object builtin_exception(const std::string& name) {
  nb::object found = nb::getattr(nb::module_::import_("builtins"), name.c_str(), nb::none());
  require(PyExceptionClass_Check(found.ptr()), "`exception` must name a builtin exception class");
  return found;
}

void init_sink(SinkSpec* self, std::string_view cell, std::string_view value,
               std::string_view update, int width, int depth, int word, int ndim,
               int element_size) {
  const SinkSpec spec{scalar_named(cell), scalar_named(value),
                      named<Update>(kUpdateNames, update, "update"), width, depth,
                      word, ndim, element_size};
  const char* error = sink_spec_error(spec);
  require(!error, error);
  new (self) SinkSpec(spec);
}

void init_counter(Counter* self, int word, int ndim, int element_size, int cell_size) {
  require(word >= 0, "`word` must not be negative");
  require(ndim >= 0, "`ndim` must not be negative");
  require(cell_size == 4 || cell_size == 8, "`cell_size` must be 4 or 8");
  require(element_size > 0 && element_size % cell_size == 0,
          "`element_size` must be a positive multiple of `cell_size`");
  new (self) Counter{word, ndim, element_size, cell_size};
}

void init_slots(Slots* self, uintptr_t count_entry, std::vector<Counter> counters) {
  require(count_entry != 0, "`count_entry` must be the address of a function");
  new (self) Slots{reinterpret_cast<Entry>(count_entry), std::move(counters), {}};
}

void init_tails(Tails* self, uintptr_t heads, int lanes, uintptr_t entry, int width) {
  require(heads != 0 && entry != 0, "`heads` and `entry` must be the addresses of functions");
  require(1 <= lanes && lanes <= 64, "`lanes` must be from 1 to 64");
  require(width > 0, "`width` must be positive");
  new (self) Tails{reinterpret_cast<Entry>(heads), lanes, reinterpret_cast<Entry>(entry), width, {}};
}

void init_step(Step* self, uintptr_t entry, int granule, float cost, int serial_axes,
               std::vector<SinkSpec> sinks, bool has_loops, std::optional<Slots> slots,
               std::vector<int> axes, int rows, uintptr_t list_keys, std::optional<Tails> tails) {
  require(rows > 0, "`rows` must be positive");
  require(entry != 0 || (tails && tails->lanes == 1 && !slots),
          "`entry` must be the address of a function");
  require(granule > 0, "`granule` must be positive");
  require(cost >= 0, "`cost` must not be negative");
  require(serial_axes >= 0, "`serial_axes` must not be negative");
  new (self) Step{reinterpret_cast<Entry>(entry), granule, serial_axes, has_loops,
                  std::move(sinks), std::move(slots), Pace(std::max(cost, kLeastNsPerThread)),
                  std::move(axes), rows, reinterpret_cast<Entry>(list_keys), std::move(tails)};
}

void init_reordering(Reordering* self, uintptr_t planner, int facts, std::vector<Step> steps,
                     std::vector<int> fillable) {
  require(planner != 0, "`planner` must be the address of a function");
  require(facts >= 0, "`facts` must not be negative");
  require(fillable.size() <= kMostFillable, "`fillable` must have at most 32 arrays");
  for (const Step& step : steps) {
    require(!step.axes.empty() && step.axes.size() <= kMaxRank, "a step must have 1 to 12 axes");
    require(step.serial_axes == 0 && !step.slots && !step.list_keys && !step.tails,
            "a reordered step cannot run in order");
  }
  new (self) Reordering{reinterpret_cast<Reordering::Planner>(planner), facts, std::move(steps),
                        std::move(fillable)};
}

void init_site(Site* self, std::string exception, std::string text, std::string formats) {
  if (!exception.empty()) builtin_exception(exception);
  require(formats.size() <= kSiteValues, "`formats` has more letters than a worker has values");
  require(formats.find_first_not_of("iufb") == formats.npos, "`formats` must be of i, u, f and b");
  Site site{std::move(exception), std::move(text), std::move(formats)};
  const uint64_t zeros[kSiteValues] = {};
  std::string trial;
  append_site(trial, site, zeros, [] { return std::string(); });
  new (self) Site(std::move(site));
}

void init_plan(Plan* self, std::string name, int rank, int batch_axes, std::vector<Step> steps,
               std::vector<Site> sites, nb::object keep_alive, std::vector<int> first_thread,
               std::optional<Reordering> reordering) {
  require(1 <= rank && rank <= kMaxRank, "`rank` must be from 1 to 12");
  require(0 <= batch_axes && batch_axes <= rank, "`batch_axes` must be from 0 to the rank");
  for (const Step& step : steps) {
    require(step.serial_axes <= rank, "`serial_axes` must not exceed the rank");
  }
  for (size_t k = 0; reordering && k < reordering->steps.size(); ++k) {
    for (int axis : reordering->steps[k].axes) require(axis < rank, "`axes` must be the launch's");
  }
  // Only the Python object's destructor, which holds the GIL, ever drops this reference.
  std::shared_ptr<PyObject> code(keep_alive.release().ptr(), Py_DecRef);
  new (self) Plan{std::move(name), rank, batch_axes, std::move(steps), std::move(sites), code,
                  std::move(first_thread)};
  self->reordering = std::move(reordering);
}

void run_words(const Plan& plan, nb::bytes words) {
  require(words.size() % 8 == 0 && words.size() / 8 >= static_cast<size_t>(plan.rank),
          "`words` must be whole 64-bit words that start with the launch's extents");
  std::vector<uint64_t> args(words.size() / 8);
  std::memcpy(args.data(), words.data(), words.size());
  for (int axis = 0; axis < plan.rank; ++axis) {
    require(args[axis] <= INT32_MAX, "an extent must be from 0 to 2**31 - 1");
  }
  for (const Step& step : plan.steps) {
    if (!step.slots) continue;
    for (const Counter& counter : step.slots->counters) {
      require(counter.word + 2 * size_t(counter.ndim) < args.size(),
              "`words` must hold the descriptor of every counter");
    }
  }
  run_from_python(plan, args.data(), args.size());
}

}  // namespace

void flush_python_stdout() {
  const nb::object out = nb::borrow(PySys_GetObject("stdout"));
  if (!out.is_valid() || out.is_none()) return;
  try {
    call_python(out.attr("flush"));
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // A closed or odd stream is no reason to fail.
  }
}

void retake_gil(PyThreadState* state) {
  unless_shut_down([state] { return PyEval_RestoreThread(state), true; });
}

Scalar scalar_named(std::string_view name) { return named<Scalar>(kScalarNames, name, "type"); }

bool prints(const Plan& plan) {
  const auto is_print = [](const Site& site) { return site.exception.empty(); };
  return std::any_of(plan.sites.begin(), plan.sites.end(), is_print);
}

void raise_failure(const Failure& failure) {
  const nb::str message(failure.message.data(), failure.message.size());
  PyErr_SetObject(builtin_exception(failure.exception).ptr(), message.ptr());
  throw nb::python_error();
}

void run_without_gil(FunctionRef<std::optional<Failure>()> work) {
  PyThreadState* state = nullptr;
  const auto a_handler_raises = [&] {
    retake_gil(state);
    const bool raised = PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    return raised;
  };
  std::optional<Interruption> interruption;
  if (PyThread_get_thread_ident() == main_thread && !Interruption::exists_on_this_thread()) {
    interruption.emplace(a_handler_raises);
  }
  state = PyEval_SaveThread();
  const std::optional<Failure> failure = work();
  retake_gil(state);
  if (interruption && interruption->stopped()) throw nb::python_error();
  if (failure) raise_failure(*failure);
}

void run_from_python(const Plan& plan, const uint64_t* args, size_t words) {
  const bool has_prints = prints(plan);
  if (has_prints) flush_python_stdout();

  // A print can block on a pipe that another Python thread reads.
  const auto run = [&] { return run_plan(plan, args, words); };
  if (has_prints || !is_brief(plan, args)) return run_without_gil(run);
  if (const std::optional<Failure> failure = run()) raise_failure(*failure);
}

void bind_plans(nb::module_& m) {
  using namespace nb::literals;
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });

  m.attr("REALLOC") = reinterpret_cast<uintptr_t>(&guarded::realloc);
  m.attr("FREE") = reinterpret_cast<uintptr_t>(&guarded::free);
  nb::class_<SinkSpec>(m, "Sink").def("__init__", init_sink, "cell"_a, "value"_a, "update"_a,
                                      "width"_a, "depth"_a = 0, "word"_a = -1, "ndim"_a = 0,
                                      "element_size"_a = 0);
  nb::class_<Counter>(m, "Counter")
      .def("__init__", init_counter, "word"_a, "ndim"_a, "element_size"_a, "cell_size"_a);
  nb::class_<Slots>(m, "Slots").def("__init__", init_slots, "count_entry"_a, "counters"_a);
  nb::class_<Tails>(m, "Tails").def("__init__", init_tails, "heads"_a, "lanes"_a, "entry"_a,
                                    "width"_a);
  nb::class_<Step>(m, "Step").def("__init__", init_step, "entry"_a, "granule"_a, "cost"_a,
                                  "serial_axes"_a, "sinks"_a, "has_loops"_a = true,
                                  "slots"_a = nb::none(), "axes"_a = std::vector<int>(),
                                  "rows"_a = 1, "list_keys"_a = 0, "tails"_a = nb::none());
  nb::class_<Reordering>(m, "Reordering")
      .def("__init__", init_reordering, "planner"_a, "facts"_a, "steps"_a, "fillable"_a);
  nb::class_<Site>(m, "Site").def("__init__", init_site, "exception"_a, "text"_a, "formats"_a);
  nb::class_<Plan>(m, "Plan")
      .def("__init__", init_plan, "name"_a, "rank"_a, "batch_axes"_a, "steps"_a, "sites"_a,
           "keep_alive"_a.none(), "first_thread"_a = std::vector<int>(),
           "reordering"_a = nb::none())
      .def("run", run_words, "words"_a);
  m.def("register_plan", register_plan, "key"_a, "plan"_a);
}

}  // namespace treadle
