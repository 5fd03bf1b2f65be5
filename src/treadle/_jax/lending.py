"""JAX runs a program some time after its call, so what it reads from outside is on loan to it."""

import contextlib
import sys
import threading
from collections.abc import Iterable

import jax

from treadle._devices.loans import Loan
from treadle._ir import handle_table, ops
from treadle._pipeline import Program
from treadle._pipeline.footprint import reach_shared_arrays


def lent(addresses: tuple[int, int]) -> Loan:
    return Loan([addresses], _wait_for_programs)


def table_loan(programs: Iterable[Program]) -> Loan | None:
    """For programs that may look in the handle table."""
    looking = [program for program in programs if ops.RECORD in program.function.ops]
    if not looking:
        return None
    table = handle_table.address(), handle_table.address() + len(handle_table.memory)
    return Loan([table], _wait_for_programs, of_resources=reach_shared_arrays(looking))


def _wait_for_programs() -> None:
    """A program whose results have all been dropped may still be running, but nobody can tell."""
    # On one of XLA's own threads this is a callback, and would wait for itself.
    if isinstance(threading.current_thread(), threading._DummyThread):
        return
    # JAX has shut its back ends down by now, and starting them again would hang.
    if sys.is_finalizing():
        return
    for result in jax.live_arrays():  # type: ignore[no-untyped-call]
        with contextlib.suppress(Exception):  # Whoever uses a failed result will hear of it.
            result.block_until_ready()
