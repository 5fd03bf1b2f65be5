#include "memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "chance.h"
#include "error.h"

namespace standin::memory {
namespace {

constexpr uint64_t arena_size = uint64_t{1} << 40;
constexpr uint64_t alignment = 256;
constexpr uint64_t resident_threads = 132 * 2048;  // As on an H100.
constexpr uint64_t default_frame = 1024;           // A context starts with room for this.

auto& allocations = *new std::map<Address, std::shared_ptr<Allocation>>;
auto& uses = *new std::map<Address, Clock>;
uint64_t in_use[device_count], for_frames[device_count];
uint64_t cursor = 0;

Address arena() {
  static void* const start =
      mmap(nullptr, arena_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, out_of_memory, "the host has no addresses to spare");
  return reinterpret_cast<Address>(start);
}

uint64_t padded(uint64_t size) { return (size + alignment - 1) / alignment * alignment; }

char* spoilt_bytes(uint64_t size) {
  void* bytes = std::aligned_alloc(alignment, padded(size));
  require(bytes, out_of_memory, "the host has no memory");
  spoil(bytes, padded(size));
  return static_cast<char*>(bytes);
}

}  // namespace

std::shared_ptr<Allocation> reserve(int device, uint64_t size) {
  require(size <= limit && in_use[device] + for_frames[device] + size <= limit, out_of_memory,
          "the device is full");
  require(cursor + size + 2 * alignment < arena_size, out_of_memory, "no addresses are left");
  auto allocation = std::make_shared<Allocation>(Allocation{arena() + cursor, size, device});
  cursor += padded(size) + alignment;
  in_use[device] += size;
  return allocations[allocation->start] = allocation;
}

std::shared_ptr<Allocation> pin(uint64_t size) {
  require(size <= uint64_t{8} << 30, out_of_memory, "too much memory to pin");
  char* bytes = spoilt_bytes(size);
  auto start = reinterpret_cast<Address>(bytes);
  return allocations[start] = std::make_shared<Allocation>(Allocation{start, size, host, bytes});
}

void commit(Allocation& allocation) {
  decommit(allocation);
  allocation.bytes = spoilt_bytes(allocation.size);
}

void decommit(Allocation& allocation) {
  if (allocation.bytes && allocation.device == host) spoil(allocation.bytes, allocation.size);
  std::free(allocation.bytes);
  allocation.bytes = nullptr;
}

void release(Allocation& allocation) {
  if (!allocation.released && allocation.device != host)
    in_use[allocation.device] -= allocation.size;
  allocation.released = true;
}

void forget(Allocation& allocation) {
  release(allocation);
  decommit(allocation);
  uses.erase(allocation.start);
  allocations.erase(Address{allocation.start});
}

Clock& uses_of(const Allocation& allocation) { return uses[allocation.start]; }

void note_use(Allocation& allocation) {
  if (!(allocation.last_use == now)) uses_of(allocation).add(allocation.last_use = now);
}

void reserve_frames(int device, uint64_t bytes_a_thread) {
  uint64_t size = (std::max(bytes_a_thread, default_frame) - default_frame) * resident_threads;
  if (size <= for_frames[device]) return;
  require(in_use[device] + size <= limit, out_of_memory,
          "there is no room for the local memory of all the threads that could be resident");
  for_frames[device] = size;
}

uint64_t reserved(int device) { return for_frames[device]; }

std::shared_ptr<Allocation> find(Address address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto& allocation = std::prev(after)->second;
  return allocation->holds(address, 1) ? allocation : nullptr;
}

bool is_device_address(Address address) { return address - arena() < arena_size; }

uint64_t used(int device) { return in_use[device]; }

const Allocation& reached(int device, Address address) {
  auto allocation = find(address);
  require(allocation || is_device_address(address), illegal_address, "not a device address");
  require(allocation != nullptr, illegal_address, "outside every live allocation");
  require(allocation->bytes, illegal_address, "the allocation is not live in stream order");
  int owner = allocation->device;
  require(owner == host || owner == device, illegal_address, "the memory is another device's");
  note_use(*allocation);
  return *allocation;
}

}  // namespace standin::memory
