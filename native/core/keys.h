// Checks at the launch that threads which pick their cells by a loaded index pick different ones.
#pragma once

namespace treadle {

struct Job;

// Runs the step's `list_keys` along the launch's first axis. False if two threads have one key, or
// if it fails a check.
bool has_distinct_keys(const Job& job);

}  // namespace treadle
