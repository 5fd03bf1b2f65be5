// Allocation, copies and fills.
#include <cstring>

#include "driver/work.h"

namespace standin {
namespace {

Registry<cu::Pool, int> pools;

// One end of a copy or fill. It has no allocation if it is the host's pageable memory.
struct Span {
  Address address;
  std::shared_ptr<Allocation> allocation;

  Span(Address start, size_t size) : address(start), allocation(memory::find(start)) {
    require(start, invalid_value, "a null address");
    if (!allocation && !memory::is_device_address(start)) return;
    require(allocation && (!allocation->released || allocation->of_graph), invalid_value,
            "the address is in no allocation");
    require(allocation->holds(start, size), invalid_value, "the range passes the allocation's end");
  }

  int device() const { return allocation ? allocation->device : host; }

  char* bytes() const {
    if (!allocation) return reinterpret_cast<char*>(address);
    require(allocation->bytes, illegal_address,
            "a copy or fill of memory that is not live in stream order");
    memory::note_use(*allocation);
    return allocation->at(address);
  }
};

void copy(Span to, Span from, size_t size, Stream& stream) {
  require(to.address + size <= from.address || from.address + size <= to.address, invalid_value,
          "the ranges overlap, which leaves the result undefined");
  bool pageable = !to.allocation || !from.allocation;
  if (pageable && stream.capture && stream.capture->graph->is_body())
    stream.capture->invalidate(not_supported, "a conditional body cannot copy pageable memory");
  if (!from.allocation && to.device() != host && !stream.capture) {
    std::vector<char> staged(from.bytes(), from.bytes() + size);
    return submit(stream, [to, size, staged = std::move(staged)](Conditions*) {
      std::memcpy(to.bytes(), staged.data(), size);
    });
  }
  submit(stream, [=](Conditions*) { std::memcpy(to.bytes(), from.bytes(), size); });
  if (pageable && !stream.capture) {
    finish(stream.last);
    require_health(stream.device);
  }
}

std::shared_ptr<Allocation> to_free(Address address) {
  auto allocation = memory::find(address);
  require(allocation && allocation->start == address && !allocation->released, invalid_value,
          "not the start of a live allocation");
  return allocation;
}

}  // namespace

extern "C" {

cu::Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return guarded([&] {
    int device = current_device();
    uint64_t taken = memory::used(device) + memory::reserved(device);
    out(free) = memory::limit - std::min(memory::limit, taken);
    out(total) = memory::limit;
  });
}

cu::Result cuMemPoolCreate(cu::Pool* pool, const cu::PoolProperties* properties) {
  return guarded([&] {
    refuse_if_unsafe();
    require(setting("POOLS", 1), not_supported, "the device has no memory pools");
    require(out(properties).allocation_type == cu::kPinnedAllocation &&
                properties->location_type == cu::kOnDevice,
            invalid_value, "bad properties");
    out(pool) = pools.add(std::make_shared<int>(valid_device(properties->location_id)));
  });
}

cu::Result cuMemPoolSetAttribute(cu::Pool pool, int attribute, void* value) {
  return guarded([&] {
    require(pools[pool] && attribute == cu::kReleaseThreshold && value, invalid_value,
            "a bad attribute");
  });
}

cu::Result cuMemAllocFromPoolAsync(cu::Address* address, size_t size, cu::Pool pool,
                                   cu::Stream handle) {
  return guarded([&] {
    current_device();
    Stream& stream = stream_in_use(handle);
    if (!stream.capture) refuse_if_unsafe();
    out(address) = 0;
    if (!size) return;
    if (stream.capture && stream.capture->graph->is_body())
      stream.capture->invalidate(not_supported, "a conditional body cannot allocate");
    auto allocation = memory::reserve(*pools[pool], size);
    allocation->of_graph = stream.capture != nullptr;
    if (stream.capture) stream.capture->graph->allocations.push_back(allocation);
    submit(stream, [allocation](Conditions*) { memory::commit(*allocation); });
    *address = allocation->start;
  });
}

cu::Result cuMemFreeAsync(cu::Address address, cu::Stream handle) {
  return guarded([&] {
    current_device();
    Stream& stream = stream_in_use(handle);
    auto allocation = to_free(address);
    require(allocation->device != host, invalid_value, "not device memory");
    require(!stream.capture || allocation->of_graph, invalid_value,
            "a graph can free only what a graph allocated");
    if (!stream.capture) refuse_if_unsafe();
    memory::release(*allocation);
    memory::uses_of(*allocation).remove(seen_by_host);
    Clock earlier;
    if (!allocation->of_graph) {
      submit(stream, nullptr);
      earlier = stream.last->clock;
    }
    submit(stream, [allocation, earlier](Conditions*) {
      require(allocation->bytes, illegal_address, "a free is not ordered after its allocation");
      if (allocation->of_graph) return memory::decommit(*allocation);
      bool is_last = earlier.has(memory::uses_of(*allocation));
      memory::forget(*allocation);
      require(is_last, illegal_address, "a free is not ordered after another stream's use");
    });
  });
}

cu::Result cuMemHostAlloc(void** address, size_t size, unsigned flags) {
  return guarded([&] {
    require_health(current_device());
    refuse_if_unsafe();
    require(flags < 8, invalid_value, "unknown flags");
    out(address) = size ? memory::pin(size)->bytes : nullptr;
  });
}

cu::Result cuMemFreeHost(void* address) {
  return guarded([&] {
    int device = current_device();
    refuse_if_unsafe();
    auto allocation = to_free(reinterpret_cast<Address>(address));
    require(allocation->device == host, invalid_value, "not pinned memory");
    finish_device(device);
    memory::forget(*allocation);
  });
}

cu::Result cuMemcpyAsync(cu::Address to, cu::Address from, size_t size, cu::Stream handle) {
  return guarded([&] {
    current_device();
    Stream& stream = stream_in_use(handle);
    if (size) copy({to, size}, {from, size}, size, stream);
  });
}

cu::Result cuMemcpyPeerAsync(cu::Address to, cu::Context to_context, cu::Address from,
                             cu::Context from_context, size_t size, cu::Stream handle) {
  return guarded([&] {
    Stream& stream = stream_in_use(handle);
    if (stream.capture)
      stream.capture->invalidate(capture_unsupported, "a peer copy cannot be captured");
    if (!size) return;
    Span target(to, size), source(from, size);
    require(target.device() == device_of(to_context) && source.device() == device_of(from_context),
            invalid_value, "an address is not of its context");
    copy(target, source, size, stream);
  });
}

cu::Result cuMemsetD8Async(cu::Address address, unsigned char value, size_t size,
                           cu::Stream handle) {
  return guarded([&] {
    current_device();
    Stream& stream = stream_in_use(handle);
    if (!size) return;
    Span span(address, size);
    require(span.allocation != nullptr, invalid_value, "not a device address");
    require(span.device() == host || span.device() == stream.device, invalid_value,
            "the memory is another device's");
    submit(stream, [=](Conditions*) { std::memset(span.bytes(), value, size); });
  });
}

cu::Result cuPointerGetAttribute(void* value, int attribute, cu::Address address) {
  return guarded([&] {
    current_device();
    int device = Span(address, 1).device();
    require(memory::find(address) != nullptr, invalid_value,
            "the driver does not know the address");
    require(attribute == cu::kPointerMemoryType || attribute == cu::kPointerOrdinal, invalid_value,
            "the stand-in does not know this attribute");
    out(static_cast<int*>(value)) = attribute == cu::kPointerOrdinal ? std::max(device, 0)
                                    : device == host                 ? 1
                                                                     : cu::kDeviceMemory;
  });
}

}  // extern "C"
}  // namespace standin
