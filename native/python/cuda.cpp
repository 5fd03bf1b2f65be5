// Devices, memory, events, streams and graphs. _native.pyi says what each does.
#include "python/cuda.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include <cstdio>

#include "cuda/graph.h"
#include "cuda/status.h"

namespace treadle {
namespace {

using namespace nb::literals;
using cuda::Device, cuda::Event, cuda::Scope, cuda::Stream;

constexpr nb::call_guard<WithoutGil> kWithoutGil;

void translate_error(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const cuda::Error& error) {
    PyErr_SetString(PyDict_GetItemString(PyEval_GetBuiltins(), error.exception), error.what());
  }
}

template <class Awaited>
void synchronize(Awaited& awaited) {
  flush_python_stdout();
  const std::optional<Failure> failure = (WithoutGil(), cuda::synchronize(awaited));
  if (failure) raise_failure(*failure);
}

bool is_complete(cu::Result result, const char* call) {
  if (result != cu::kNotReady) cuda::check(result, call);
  return result == 0;
}

std::optional<int> owner_of(Device& asker, cu::Address address) {
  const Scope scope(asker);
  int type = 0, ordinal = 0;
  const cu::Result result =
      cuda::driver().cuPointerGetAttribute(&type, cu::kPointerMemoryType, address);
  if (result == cu::kInvalidValue) return std::nullopt;
  cuda::check(result, "cuPointerGetAttribute");
  if (type != cu::kDeviceMemory) return -1;
  TREADLE_CU(cuPointerGetAttribute, &ordinal, cu::kPointerOrdinal, address);
  return ordinal;
}

std::string pci_bus_id(const Device& device) {
  char text[32];
  std::snprintf(text, sizeof text, "%08X:%02X:%02X", device.attribute(cu::kPciDomain),
                device.attribute(cu::kPciBus), device.attribute(cu::kPciDevice));
  return text;
}

size_t free_memory(Device& device) {
  const Scope scope(device);
  size_t free, total;
  TREADLE_CU(cuMemGetInfo_v2, &free, &total);
  return free;
}

void bind_devices(nb::module_& m) {
  nb::class_<Device>(m, "CudaDevice")
      .def_ro("ordinal", &Device::ordinal)
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("arch", &Device::arch)
      .def_prop_ro("sm_count", [](Device& self) { return self.attribute(cu::kMultiprocessors); })
      .def_prop_ro("total_memory", &Device::total_memory)
      .def_prop_ro("pci_bus_id", pci_bus_id)
      .def("context", [](Device& self) { return cuda::address_of(self.context()); })
      .def("free_memory", free_memory)
      .def("synchronize", synchronize<Device>)
      .def("try_to_drain_context", cuda::try_to_drain_context, kWithoutGil)
      .def("owner_of", owner_of, "address"_a)
      .def("handle_table", [](Device& self) { return Scope(self), self.handle_table(); });
  nb::class_<cuda::Memory>(m, "CudaMemory").def_prop_ro("address", [](const cuda::Memory& self) {
    return self.block.address;
  });
  m.def("cuda_driver_version", [] { return cuda::driver().version; });
  m.def("cuda_device_count", Device::count);
  m.def("cuda_device", Device::at, "ordinal"_a, nb::rv_policy::reference);
  m.def("cuda_pinned", cuda::allocate_pinned, "device"_a, "bytes"_a, kWithoutGil);
}

void bind_events(nb::module_& m) {
  nb::class_<Event>(m, "CudaEvent")
      .def(nb::init<Device&, bool>(), "device"_a, "timing"_a = false)
      .def_prop_ro("handle", [](Event& self) { return cuda::address_of(self.handle); })
      .def("is_complete",
           [](Event& self) {
             const Scope scope(self.device);
             return is_complete(cuda::driver().cuEventQuery(self.handle), "cuEventQuery");
           })
      .def("synchronize", synchronize<Event>)
      .def("record_after_all_streams",
           [](Event& self) {
             const Scope scope(self.device);
             cuda::record_after_all_streams(self);
           })
      .def(
          "milliseconds_since",
          [](Event& self, Event& start) {
            const Scope scope(self.device);
            float milliseconds;
            TREADLE_CU(cuEventElapsedTime, &milliseconds, start.handle, self.handle);
            return milliseconds;
          },
          "start"_a);
}

void init_stream(Stream* self, Device& device, int priority, std::optional<uintptr_t> handle,
                 nb::handle /* owner */) {
  if (handle) {
    new (self) Stream(device, reinterpret_cast<cu::Stream>(*handle));
  } else {
    new (self) Stream(device, priority);
  }
}

void copy(Stream& self, cu::Address target, cu::Address source, size_t bytes) {
  const Scope scope(self.device);
  cuda::copy(target, source, bytes, self.use());
}

void copy_between(Stream& self, cu::Address target, Device& target_device, cu::Address source,
                  Device& source_device, size_t bytes) {
  if (bytes == 0) return;
  const Scope scope(self.device);
  TREADLE_CU(cuMemcpyPeerAsync, target, target_device.context(), source, source_device.context(),
             bytes, self.use());
}

void fill(Stream& self, cu::Address target, uint8_t byte, size_t bytes) {
  const Scope scope(self.device);
  cuda::fill(target, byte, bytes, self.use());
}

void record(Stream& self, Event& event) {
  if (&event.device != &self.device) {
    throw nb::value_error("an event can be recorded only on a stream of its own device");
  }
  const Scope scope(self.device);
  TREADLE_CU(cuEventRecord, event.handle, self.current);
}

void wait(Stream& self, Event& event) {
  const Scope scope(self.device);
  TREADLE_CU(cuStreamWaitEvent, self.use(), event.handle, 0);
}

bool is_idle(Stream& self) {
  if (self.is_capturing()) throw cuda::Error("a stream that is being captured cannot be queried");
  const Scope scope(self.device);
  return is_complete(cuda::driver().cuStreamQuery(self.current), "cuStreamQuery");
}

void capture_if(Stream& self, cu::Address flag, int bytes, nb::handle on_true,
                nb::handle on_false) {
  const auto call_true = [&] { call_python(nb::borrow(on_true)); };
  const auto call_false = [&] { call_python(nb::borrow(on_false)); };
  const FunctionRef<void()> first(call_true), second(call_false);
  cuda::capture_if(self, {flag, bytes}, on_true.is_none() ? nullptr : &first,
                   on_false.is_none() ? nullptr : &second);
}

void capture_while(Stream& self, cu::Address flag, int bytes, nb::callable body) {
  cuda::capture_while(self, {flag, bytes}, [&] { call_python(body); });
}

void bind_streams(nb::module_& m) {
  nb::class_<cuda::Graph>(m, "CudaGraph");
  nb::class_<Stream>(m, "CudaStream")
      .def("__init__", init_stream, "device"_a, "priority"_a = 0, "handle"_a = nb::none(),
           "owner"_a = nb::none(), nb::keep_alive<1, 5>())
      .def_prop_ro("handle", [](Stream& self) { return cuda::address_of(self.share()); })
      .def("allocate", cuda::allocate, "bytes"_a, kWithoutGil)
      .def("copy", copy, "target"_a, "source"_a, "bytes"_a, kWithoutGil)
      .def("copy_between", copy_between, "target"_a, "target_device"_a, "source"_a,
           "source_device"_a, "bytes"_a, kWithoutGil)
      .def("memset", fill, "target"_a, "byte"_a, "bytes"_a, kWithoutGil)
      .def("record", record, "event"_a)
      .def("wait", wait, "event"_a)
      .def("is_complete", is_idle)
      .def("synchronize", synchronize<Stream>)
      .def("is_capturing", &Stream::is_capturing)
      .def("begin_capture", cuda::begin_capture)
      .def("end_capture", cuda::end_capture)
      .def("capture_if", capture_if, "flag"_a, "flag_bytes"_a, "on_true"_a.none(),
           "on_false"_a.none())
      .def("capture_while", capture_while, "flag"_a, "flag_bytes"_a, "body"_a)
      .def(
          "launch_graph", [](Stream& self, const cuda::Graph& graph) { graph.launch(self); },
          "graph"_a, kWithoutGil);
}

}  // namespace

void bind_cuda(nb::module_& m) {
  nb::register_exception_translator(translate_error);
  bind_devices(m);
  bind_events(m);
  bind_streams(m);
}

}  // namespace treadle
