#pragma once

#include <cstdint>
#include <memory>

#include "clock.h"

namespace standin {

using Address = uint64_t;

constexpr int device_count = 2;
constexpr int host = -1;

// Device addresses lie in pages that the host cannot touch, and are never used twice.
struct Allocation {
  Address start = 0;
  uint64_t size = 0;
  int device = host;
  char* bytes = nullptr;  // Null until a stream reaches the allocation, and once it is freed.
  bool of_graph = false;
  bool released = false;  // The host has asked to free it.
  Moment last_use = {};

  bool holds(Address address, uint64_t count) const {
    return address >= start && address - start <= size && count <= size - (address - start);
  }
  char* at(Address address) const { return bytes + (address - start); }
};

namespace memory {

inline uint64_t limit = uint64_t{8} << 30;  // For each device.

std::shared_ptr<Allocation> reserve(int device, uint64_t size);
std::shared_ptr<Allocation> pin(uint64_t size);
void commit(Allocation&);
void decommit(Allocation&);
void release(Allocation&);  // Returns its bytes to the device's budget.
void forget(Allocation&);

// The work that has touched an allocation so far.
Clock& uses_of(const Allocation&);
void note_use(Allocation&);

// A launch makes the driver set aside local memory for every thread that could be resident.
void reserve_frames(int device, uint64_t bytes_a_thread);
uint64_t reserved(int device);

std::shared_ptr<Allocation> find(Address);
bool is_device_address(Address);
uint64_t used(int device);

// The allocation that a kernel on `device` reaches at an address. Throws if there is none.
const Allocation& reached(int device, Address);

}  // namespace memory
}  // namespace standin
