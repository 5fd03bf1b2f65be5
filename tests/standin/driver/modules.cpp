// Loading PTX and launching its kernels.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "driver/work.h"
#include "ptx/executor.h"

namespace standin {
namespace {

struct Module {
  std::shared_ptr<const Program> program;
  int device;
};

struct Kernel {
  Module module;
  const Function* entry;
};

Registry<cu::Module, Module> modules;
Registry<cu::Function, Kernel> kernels;

Module load(const char* text) {
  int device = current_device();
  require_health(device);
  refuse_if_unsafe();
  if (driver_version() < 12030)
    refuse_while_capturing(device, "before CUDA 12.3, code cannot be loaded during a capture");
  ++counts.loads;
  std::shared_ptr<const Program> program = parse(&out(text), device);
  // CUDA 12.x reads PTX up to 8.x, and 13.x up to 9.x.
  int newest = (driver_version() / 1000 - 4) * 10 + driver_version() % 1000 / 10;
  require(program->version <= newest, unsupported_ptx_version, "the PTX is newer than the driver");
  require(program->target <= architecture(), invalid_ptx, "the PTX is for a newer GPU");
  return {program, device};
}

void write_log(const std::string& reason, unsigned count, const int* options, void** values) {
  auto value_of = [&](int option) -> void* {
    auto found = std::find(options, options + count, option);
    return found == options + count ? nullptr : values[found - options];
  };
  if (auto* log = static_cast<char*>(value_of(cu::kErrorLog)))
    std::snprintf(log, reinterpret_cast<uintptr_t>(value_of(cu::kErrorLogBytes)), "%s",
                  reason.c_str());
}

void check_shape(const Launch& launch) {
  auto [grid, block] = std::pair(launch.grid, launch.block);
  require(grid[0] && grid[1] && grid[2] && grid[0] < 1u << 31 && grid[1] < 65536 && grid[2] < 65536,
          invalid_value, "a bad grid");
  require(block[0] && block[1] && block[2] && block[0] <= 1024 && block[1] <= 1024 &&
              block[2] <= 64 && block[0] * block[1] * block[2] <= launch.entry->max_threads,
          invalid_value, "a bad block");
  require(launch.program->shared_size <= 48 << 10, invalid_value, "too much shared memory");
  require(launch.program->local_size <= 512 << 10, invalid_value, "too much local memory");
  memory::reserve_frames(launch.device, launch.program->local_size);
}

}  // namespace

extern "C" {

cu::Result cuModuleLoadDataEx(cu::Module* module, const void* image, unsigned count, int* options,
                              void** values) {
  return guarded([&] {
    try {
      out(module) = modules.add(std::make_shared<Module>(load(static_cast<const char*>(image))));
    } catch (const Error& error) {
      write_log(error.reason, count, options, values);
      throw;
    }
  });
}

cu::Result cuModuleGetFunction(cu::Function* function, cu::Module handle, const char* name) {
  return guarded([&] {
    const Module& module = *modules[handle];
    auto found = module.program->functions.find(&out(name));
    require(found != module.program->functions.end() && found->second.is_entry, not_found,
            "no such kernel");
    out(function) = kernels.add(std::make_shared<Kernel>(Kernel{module, &found->second}));
  });
}

cu::Result cuLaunchKernel(cu::Function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                          cu::Stream handle, void** parameters, void** extra) {
  return guarded([&] {
    int device = current_device();
    Stream& stream = stream_in_use(handle);
    const Kernel& kernel = *kernels[function];
    require(kernel.module.device == device, invalid_handle, "the kernel is another context's");
    require(stream.device == device, invalid_handle, "the stream is another context's");
    require(!shared && !extra, not_supported,
            "the stand-in has no dynamic shared memory or `extra`");
    Launch launch{kernel.module.program,
                  kernel.entry,
                  device,
                  {grid_x, grid_y, grid_z},
                  {block_x, block_y, block_z},
                  {}};
    check_shape(launch);
    for (Extent extent : kernel.entry->parameters) {
      launch.parameters.resize(extent.offset + extent.size);
      require(parameters && *parameters, invalid_value, "a parameter is missing");
      std::memcpy(&launch.parameters[extent.offset], *parameters++, extent.size);
    }
    require(launch.parameters.size() <= (driver_version() < 12010 ? 4096 : 32764), invalid_value,
            "the parameters are too large");
    submit(stream, [launch](Conditions* conditions) { execute(launch, conditions); });
  });
}

}  // extern "C"
}  // namespace standin
