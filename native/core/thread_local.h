// A thread's variable that takes one instruction to read. In glibc's other models a read is a call,
// which may allocate, as a signal handler must not.
#pragma once

#include <cstdlib>  // For __GLIBC__.

#ifdef __GLIBC__
#define TREADLE_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) thread_local
#else
#define TREADLE_THREAD_LOCAL thread_local
#endif
