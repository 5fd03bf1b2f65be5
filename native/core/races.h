// Remembers who first touched each cell, for a launch that runs its threads one after another.
#pragma once

#include <cstdint>

namespace treadle {

class Races;

enum class Touch : uint32_t { none, load, store, atomic, lock };  // A lock is a CAS or an exchange.

// An access is a thread in its upper half, then 8 bits for its touch, then its place in the source.
constexpr int kPlaceBits = 24;
constexpr uint32_t kOutOfMemory = 0xFF;

// Compiled code calls these two. `races` starts null, no access is narrower than 2**`shift` bytes,
// and `changes` says whether a store's value differs from the cell's. Gives the access that this one
// races with, or 0, or one whose touch is kOutOfMemory.
uint64_t note_access(Races** races, uint64_t address, uint32_t bytes, uint32_t shift,
                     uint64_t access, uint32_t changes) noexcept;
void forget_accesses(Races* races) noexcept;

}  // namespace treadle
