// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack. Our frames would drop references without the GIL, and nanobind would take the unwinding
// for a C++ exception. So such a thread waits for the process to end instead.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <utility>

namespace treadle {

[[noreturn]] inline void wait_for_the_end() {
  while (true) pause();
}

// For any `work` that may ask for the GIL, as all Python code does from time to time.
template <class Work>
auto unless_shut_down(Work work) {
  struct Trap {
    const int exceptions = std::uncaught_exceptions();
    bool armed = true;
    ~Trap() {
      if (armed && std::uncaught_exceptions() == exceptions) wait_for_the_end();
    }
  } trap;
  auto result = work();
  trap.armed = false;
  return result;
}

template <class... Arguments>
nanobind::object call_python(nanobind::object function, Arguments&&... arguments) {
  return unless_shut_down([&] { return function(std::forward<Arguments>(arguments)...); });
}

// For Python code that runs unasked, such as a property or a finaliser. Call it after all other
// translators are registered, so that this one goes first.
inline void catch_remaining_shutdowns() {
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    if (thrown == nullptr) wait_for_the_end();
    std::rethrow_exception(thrown);
  });
}

}  // namespace treadle
