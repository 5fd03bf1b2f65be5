"""Objects that kernels reach through an id, such as hash grids.

A resource is a record of scalars, and arrays. Builds reuse them, and only growth replaces an array.
It may also *borrow* arrays that stay the user's, as a mesh does its points.
"""

import sys
import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from treadle._arrays import array, moves
from treadle._arrays.memory import Memory, address_of, before_writing, bounds
from treadle._devices import loans, recording
from treadle._devices.devices import Device
from treadle._imports import when_imported
from treadle._ir.handle_table import CLOCK
from treadle._library.handles import RecordWords, array_word, arrays_of, record_type, shared_arrays
from treadle._runtime import sharing, table
from treadle._types.jax_values import StandIn

alive: weakref.WeakValueDictionary[int, "Resource"] = weakref.WeakValueDictionary()


class Members(NamedTuple):
    record: array
    arrays: dict[str, array | None]  # In the layout's order.

    def present(self) -> list[array]:
        return [self.record, *[each for each in self.arrays.values() if each is not None]]


class Borrowings(NamedTuple):
    """The arrays that a resource had from its user when a graph took them as arguments."""

    resource: "Resource"
    arrays: dict[str, array | None]

    def check(self) -> None:
        now = self.resource._current().arrays
        for name in (name for name, then in self.arrays.items() if now[name] is not then):
            raise RuntimeError(
                f"{self.resource!r} has been given other `{name}` since this graph captured a tape "
                "that uses it; copy into the array that it had instead, or capture again"
            )


class Resource(StandIn):
    """A subclass builds between `_room_for` and `_publish`, and says `_lengths_in_use`.

    As a pytree, its leaves are copies of its record and arrays. What JAX makes from leaves has no
    id, and holds them in `_leaves`.
    """

    LAYOUT: ClassVar[Any]
    _leaves: tuple[Any, ...] | None = None
    _changed_in: Any = None  # A weak reference to the last capture that lent it another array.

    def __init__(self, device: Device, constants: tuple[Any, ...], **fixed: Any) -> None:
        """`constants` are the subclass's arguments that make an empty one like this."""
        self.device, self._constants, self._fixed = device, constants, fixed
        self._entry = table.Entry(record_type(self.LAYOUT), self.LAYOUT.KIND, device, **fixed)
        record = array._over(self._entry.record[:CLOCK].view(np.int32)[None], RecordWords)
        self._members = Members(record, dict.fromkeys(arrays_of(self.LAYOUT)))
        self._room: dict[str, array] = {}
        self._outgrown: list[array] = []  # A graph or a tape may put these back in the record.
        alive[self._entry.id] = self

    @classmethod
    def _blank(cls, constants: tuple[Any, ...]) -> Self:
        """One that holds nothing yet, for the contents of a JAX value."""
        return cls(*constants)

    @property
    def id(self) -> Any:
        """What kernels take, as a `uint64`. Building again does not change it."""
        return self._entry.id if self._leaves is None else self

    def _lengths_in_use(self, record: Any) -> Mapping[str, int]:
        raise NotImplementedError

    def _refuse_if_jax_value(self) -> None:
        if self._leaves is not None:
            raise TypeError(f"{self!r} has become a JAX value; build one inside a `jax_callable`")

    def _current(self) -> Members:
        capture: Any = recording.capture()
        if capture:
            members: Members = capture.bound.get(self, self._members)
            return members
        if self.device.is_cpu:
            return self._named_by(self._entry.record)
        if self._changed_in is None or self.device.is_capturing:
            return self._members  # Asking a GPU means waiting for it.
        return self._named_by(moves.on_host(self._entry.record, "finding a resource's arrays"))

    def _expect_same_arrays(self) -> None:
        """For a graph that takes its arrays as arguments, unless that itself assigns them."""
        names = getattr(self.LAYOUT, "LENGTHS", ())
        capture = self.device._taker() if names and not recording.is_symbolic() else None
        if capture and not (self._changed_in and self._changed_in() is capture):
            arrays = self._current().arrays
            capture.keep(Borrowings(self, {name: arrays[name] for name in names}))

    def _named_by(self, record: Memory) -> Members:
        """A graph may have built in arrays that have been replaced since it was captured."""
        start, arrays = address_of(self._entry.record), dict(self._members.arrays)
        for name, present in arrays.items() if self._outgrown else ():
            (word,) = table.field(record, record_type(self.LAYOUT), name)
            matching = (
                x
                for x in (present, *self._outgrown)
                if x is not None and array_word(address_of(x._memory) - start, len(x)) == word
            )
            arrays[name] = next(matching, arrays[name])
        return self._members._replace(arrays=arrays)

    def _reserve(self, lengths: Mapping[str, int]) -> None:
        for name, length in lengths.items():
            if name not in self._room or len(self._room[name]) < length:
                dtype = arrays_of(self.LAYOUT)[name].dtype
                self._room[name] = array._over(table.block(length, dtype, self.device), dtype)

    def _room_for(self, lengths: Mapping[str, int], **borrowed: array) -> Members:
        """Arrays for a build to write, of at least these lengths. `borrowed` ones are dense."""
        if recording.is_symbolic():
            tracer: Any = recording.capture()
            members: Members = tracer.room_for(self, lengths, borrowed)
            return members
        self._reserve(lengths)
        before_writing(self._entry.on_host)
        if capture := self.device._taker():
            capture.keep(self)  # A graph advances the clock of each resource that it keeps.
        else:
            self._entry.advance_clock()
        return Members(self._members.record, self._members.arrays | self._room | borrowed)

    def _publish(self, members: Members, used: Mapping[str, Any], **scalars: Any) -> None:
        """Sets the record. Of the arrays it names only those that are `used`."""
        fixed = {} if members.record is self._members.record else self._fixed
        unused = {name: 0 for name in members.arrays if name not in used}
        self._name_arrays(members, used)
        self._set(members, **(fixed | unused | {"kind": self.LAYOUT.KIND} | scalars))

    def _name_arrays(self, members: Members, names: Collection[str]) -> None:
        """Puts these arrays in the record, and leaves the rest of it as it is."""
        record, is_own = members.record._memory, members.record is self._members.record
        if is_own:
            self._adopt(members, names)
        for name in names:
            memory = members.arrays[name]._memory  # type: ignore[union-attr]
            distance = address_of(memory) - address_of(record) if is_own else 0
            self._set(members, **{name: array_word(distance, len(memory)) if len(memory) else 0})

    def _adopt(self, members: Members, named: Collection[str]) -> None:
        capture = self.device._taker()
        for name, old in self._members.arrays.items():
            new, kept = members.arrays[name], []
            if name in self._room and old is not new:
                kept = [old]
            # A borrowed array can come back only by a graph, so one each frame does not pile up.
            elif name not in self._room and name in named and capture:
                kept, self._changed_in = [old, new], weakref.ref(capture)
            for each in kept:
                if each is not None and not any(each is x for x in self._outgrown):
                    self._outgrown.append(each)
        self._members = members
        self._share([*[members.arrays[k] for k in shared_arrays(self.LAYOUT)], *self._outgrown])

    def _share(self, arrays: Iterable[array | None]) -> None:
        memories = [x._memory for x in arrays if x is not None and shared_arrays(self.LAYOUT)]
        sharing.share(self._entry.id, memories)
        loans.share(self._entry.id, list(map(bounds, memories)), self._entry.note_write)

    def _field(self, members: Members, name: str) -> Memory:
        record = members.record._memory[0].view(np.uint8)
        return table.field(record, record_type(self.LAYOUT), name)

    def _set(self, members: Members, **fields: Any) -> None:
        for name, value in fields.items():
            moves.fill(self._field(members, name), value)

    def _flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        if self._leaves is not None:
            return self._leaves, self._constants
        what, type = f"passing a {self.LAYOUT.NAME} to JAX", record_type(self.LAYOUT)
        words = moves.on_host(self._members.record._memory, what).copy()
        record = words.view(np.uint8)[0, : type._size_].view(type._numpy_)[0]
        leaves, lengths = list[Any](), self._lengths_in_use(record)
        for name, each in self._named_by(words.view(np.uint8)[0]).arrays.items():
            if each is None or not record[name]:
                leaves.append(None)
            else:
                leaves.append(moves.on_host(each._memory[: lengths[name]], what).copy())
                record[name] = array_word(0, int(lengths[name]))
        record["id"], words.view(np.uint8)[0, type._size_ :] = 0, 0
        return (words, *leaves), self._constants

    @classmethod
    def _unflatten(cls, constants: tuple[Any, ...], leaves: Any) -> Self:
        made = object.__new__(cls)
        made._constants, made._leaves = constants, tuple(leaves)
        return made

    def _load(self, leaves: tuple[Any, ...]) -> None:
        """Takes the contents that `_flatten` gave."""
        type = record_type(self.LAYOUT)
        record = np.array(leaves[0]).view(np.uint8)[0, : type._size_].view(type._numpy_)[0]
        given = {
            k: x for k, x in zip(self._members.arrays, leaves[1:], strict=True) if x is not None
        }
        members = self._room_for({name: len(values) for name, values in given.items()})
        for name, values in given.items():
            moves.fill(self._room[name]._memory[: len(values)], values)
        scalars = {k: np.ravel(record[k]) for k in self.LAYOUT._fields_ if k not in members.arrays}
        self._publish(members, given, **scalars)

    def __init_subclass__(cls) -> None:
        when_imported(
            "jax",
            lambda: sys.modules["jax"].tree_util.register_pytree_node(
                cls, cls._flatten, cls._unflatten
            ),
        )

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        # The constructor may have failed. As Python exits, this module's names are gone.
        if hasattr(self, "_entry") and not is_finalizing():
            if self._room:
                before_writing(self._entry.on_host)
            self._entry.release()
            self._share([])

    def __reduce__(self) -> NoReturn:
        name = self.LAYOUT.NAME
        raise TypeError(f"a {name} cannot be copied or pickled; build another")
