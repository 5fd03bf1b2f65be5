"""Threads that run LLVM while Python goes on. They start when there is work, and end with it.

A job must not take `compiling`, since whoever waits for it may hold that. Callers use only plain
locks, and never run a queued job themselves, so Ctrl-C can land anywhere without stranding one.
"""

import _thread
import atexit
import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from treadle import _progress, config
from treadle._locks import compiling
from treadle._stacks import on_large_stack

T = TypeVar("T")

# Python writes code for LLVM too slowly to keep more busy.
_MOST_THREADS = 8


class Job(Generic[T]):
    """Runs `work` on another thread, for the kernel called `name`. Urgent jobs go first."""

    _result: T

    def __init__(self, name: str, work: Callable[[], T], is_urgent: bool) -> None:
        self.name = name
        self._work: Callable[[], T] | None = work
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        with _gate:
            if _recruit():
                (_urgent if is_urgent else _later).append(self)
            else:
                self._run()

    def result(self) -> T:
        self._wait()
        if self._error:
            raise self._error
        return self._result

    def _wait(self) -> None:
        if not self._work:
            return
        try:
            _waiting.add(_thread.get_ident())
            with _gate:
                if _urgent or _later:
                    _recruit()
            with self._unfinished:
                pass
        finally:
            _waiting.discard(_thread.get_ident())

    @on_large_stack
    def _run(self) -> None:
        assert self._work
        try:
            self._result = self._work()
        except BaseException as error:
            self._error = error
        self._work = None
        self._unfinished.release()


# Held to queue a job or to take one. So while it is held, none starts.
_gate = threading.RLock()
_urgent: deque[Job[Any]] = deque()
_later: deque[Job[Any]] = deque()
_latest: dict[int, Job[Any]] = {}  # For each of our threads.
_waiting: set[int] = set()


def _most_threads() -> int:
    """A core is left to Python, unless that is waiting."""
    return min(max(config.num_threads - (0 if _waiting else 1), 1), _MOST_THREADS)


def _recruit() -> bool:
    """Starts another thread if there is room. Returns whether any can take the next job."""
    if len(_latest) >= _most_threads():
        return True
    try:
        _thread.start_new_thread(_serve, ())
    except RuntimeError:  # The system has no more, or Python is exiting.
        return bool(_latest)
    return True


def _serve() -> None:
    own = _thread.get_ident()
    while True:
        with _gate:
            _latest.pop(own, None)
            if len(_latest) >= _most_threads() or not (_urgent or _later):
                return
            job = _latest[own] = (_urgent or _later).popleft()
            if _urgent or _later:
                _recruit()
        job._run()


def _unfinished() -> list[Job[Any]]:
    with _gate:
        return [job for job in (*_latest.values(), *_urgent, *_later) if job._work]


def backlog() -> int:
    return len(_urgent) + len(_later)


def finish() -> None:
    """Waits for the jobs that there are now."""
    jobs = _unfinished()
    for done, job in enumerate(jobs):
        with _progress.shown(job.name, left=len(jobs) - done):
            job._wait()


def _pause() -> None:
    """Returns when no thread but this one is in LLVM, or can enter it."""
    compiling.acquire()
    _gate.acquire()
    for job in list(_latest.values()):
        while job._work:
            # Python would only print the interrupt, and then fork or exit all the same.
            with contextlib.suppress(KeyboardInterrupt), job._unfinished:
                pass


def _resume() -> None:
    _gate.release()
    compiling.release()


def _resume_in_child() -> None:
    for job in _latest.values():
        if job._unfinished.locked():  # By a thread that was waiting for it.
            job._unfinished.release()
    _latest.clear()
    _waiting.clear()
    if backlog():
        _recruit()
    _resume()


os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)


def _finish_at_exit() -> None:
    """The jobs fill the cache for the next process, unless this one has failed."""
    if config.cache_max_bytes and not hasattr(sys, "last_value"):
        with contextlib.suppress(KeyboardInterrupt):
            finish()


class _EndOfJobs:
    """LLVM's objects are destroyed at exit, so no job may be running by then."""

    def __del__(self, pause: Callable[[], None] = _pause) -> None:
        pause()


atexit.register(_finish_at_exit)
# As in `_locks.py`, Python drops the argument after the last exit handler.
atexit.register(id, _EndOfJobs())
