#include <nanobind/nanobind.h>
#include "core/cores.h"
NB_MODULE(_native, m) {
  m.attr("MAX_THREADS") = 1024;
  m.def("available_cores", [] { return treadle::available_cores(); });
  m.def("bump_epoch", [] {});
  m.def("set_num_threads", [](int) {});
}
