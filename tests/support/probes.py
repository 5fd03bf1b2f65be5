"""Entries that show how the runner divides a launch."""

import numpy as np

from support.native_code import chunk_entry, thread_entry, words


def counter(rank=1):
    """Adds one to each thread's own int64 cell. Its argument is the cells' address."""
    body = f"""
      %cell = getelementptr i64, ptr %p{rank}, i64 %i
      %old = atomicrmw add ptr %cell, i64 1 monotonic
    """
    return thread_entry(body, rank + 1)


def chunk_logger(rank=1):
    """Logs each call's range and operating-system thread, and sleeps a given time in it."""
    body = f"""
      %row = atomicrmw add ptr %p{rank}, i64 1 monotonic
      %a = getelementptr [3 x i64], ptr %p{rank + 1}, i64 %row, i64 0
      %b = getelementptr i64, ptr %a, i64 1
      %c = getelementptr i64, ptr %a, i64 2
      %self = call i64 @pthread_self()
      store i64 %begin, ptr %a
      store i64 %end, ptr %b
      store i64 %self, ptr %c
      %us = trunc i64 %w{rank + 2} to i32
      %sleeps = icmp ne i32 %us, 0
      br i1 %sleeps, label %sleep, label %done
    sleep:
      call i32 @usleep(i32 %us)
      br label %done
    done:
      ret i32 0
    """
    return chunk_entry(body, rank + 3, "declare i64 @pthread_self()\ndeclare i32 @usleep(i32)")


def logged_chunks(plan, *extents, sleep_us=0):
    """Runs a plan of `chunk_logger`. Returns rows of begin, end and thread, in order."""
    count, log = np.zeros(1, np.int64), np.zeros((100_000, 3), np.int64)
    log[:100] = 0  # The runner times the entry, and would count a page fault against it.
    plan.run(words(*extents, count, log, sleep_us))
    return np.array(sorted(log[: count[0]].tolist()), np.int64).reshape(-1, 3)


def meeting():
    """Each thread waits until a given number of them have started.

    The arguments are the address of an int64 count, and that number. A thread that has waited
    some twenty seconds fails with site 0, so a launch that is not parallel does not hang.
    """
    body = """
      %before = atomicrmw add ptr %p1, i64 1 seq_cst
      br label %poll
    poll:
      %polls = phi i64 [0, %each], [%polled, %nap]
      %present = load atomic i64, ptr %p1 seq_cst, align 8
      %enough = icmp sge i64 %present, %w2
      br i1 %enough, label %go, label %nap
    nap:
      call i32 @usleep(i32 1000)
      %polled = add i64 %polls, 1
      %patient = icmp slt i64 %polled, 20000
      br i1 %patient, label %poll, label %fail
    fail:
      store i64 0, ptr %site
      store i64 %i, ptr %thread
      ret i32 1
    go:
    """
    return thread_entry(body, 3, "declare i32 @usleep(i32)")
