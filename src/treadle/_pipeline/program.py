"""A kernel's IR with its signature, and the transformations that JAX asks of it."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from treadle._analysis.access.ownership import filled_parameters
from treadle._analysis.effects import OUTSIDE, PARAMETERS, effects_of, positions
from treadle._analysis.observation import observes
from treadle._diagnostics import Span, message_text
from treadle._frontend.lowering import room_to_recurse
from treadle._frontend.values import part_types
from treadle._ir import ops
from treadle._ir.nodes import Function
from treadle._ir.printer import to_text
from treadle._locks import cached_property
from treadle._passes.batch import batched, with_values_in_arrays
from treadle._pipeline.memo import Memo, memo_for
from treadle._types import ArrayType, type_name
from treadle._types.structs import holds_arrays


class Parameter(NamedTuple):
    name: str
    type: Any


def owners(parameters: Sequence[Parameter]) -> list[int]:
    """For each IR parameter, the position of the parameter that it is a part of."""
    return [k for k, parameter in enumerate(parameters) for _ in part_types(parameter.type)]


def hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


INDIRECT = -1
"""In a set of parameters, all the arrays that the kernel reaches through addresses."""


class Indirection(NamedTuple):
    """Where the arrays that a kernel reaches through addresses can lie."""

    pointers: frozenset[int]  # In the allocations that these parameters are in, or point into.
    holders: frozenset[int]  # In whatever these parameters hold.
    anywhere: bool
    wraps_holders: bool  # Whether structs at an address may lead to further arrays.
    in_resources: bool  # In what resources share with their users.


def _with_custom_rules(kernel: Function) -> list[Function]:
    """Programs that differ only in a user's derivative rule are not equal."""
    found = [kernel]
    for function in found:
        for callee in function.reachable():
            if callee.rule:
                found += [rule for rule in callee.rule.by_users() if rule not in found]
    return found


class _Purpose(NamedTuple):
    """What a program keeps when its code is made anew."""

    first_thread: tuple[int, ...] = ()  # What messages call it, on the last launch axes.
    is_derivative: bool = False
    block_size: int = 0  # The threads in a block, if that matters to the kernel.


class _Origin:
    """What is known from a kernel's IR as the front end made it. No transformation changes it."""

    def __init__(
        self, function: Function, parameters: Sequence[Parameter], purpose: _Purpose
    ) -> None:
        self.function, self.owners, self.purpose = function, owners(parameters), purpose
        effects = effects_of(function)
        self.written = self._parameters_in(effects.by(ops.STORE, *ops.ATOMICS))
        self.accessed = self._parameters_in(effects.by(*ops.ACCESSES))
        # These include INDIRECT.
        self.all_written = self._arrays_in(effects.by(ops.STORE, *ops.ATOMICS))
        self.all_updated = self._arrays_in(effects.by(*ops.ATOMICS))
        self.all_accessed = self._arrays_in(effects.by(*ops.ACCESSES))
        self.indirection = self._indirection(parameters)
        owner_of = dict(zip(function.body.params, self.owners, strict=True))
        self.filled = frozenset(owner_of[param] for param in filled_parameters(function))
        operands = [instr.args for instr in function.body.walk()]
        operands += [arm.yields for instr in function.body.walk() for arm in instr.regions]
        self.used = frozenset(owner_of[x] for x in itertools.chain(*operands) if x in owner_of)
        # Numbered, so that moving a kernel within its file does not change its code's key.
        self.spans: dict[Span, int] = {}
        text = [
            to_text(each, lambda span: str(self.spans.setdefault(span, len(self.spans))))
            for each in _with_custom_rules(function)
        ]
        self.digest = hashed(text, [type_name(parameter.type) for parameter in parameters])

    def _parameters_in(self, mask: int) -> frozenset[int]:
        return frozenset(self.owners[position] for position in positions(mask & PARAMETERS))

    def _arrays_in(self, mask: int) -> frozenset[int]:
        return self._parameters_in(mask) | ({INDIRECT} if mask & OUTSIDE else set())

    def _indirection(self, parameters: Sequence[Parameter]) -> Indirection | None:
        effects = effects_of(self.function)
        if not (effects.pointers or effects.follows_held_arrays or effects.follows_resources):
            return None
        holders = [k for k in self.accessed if holds_arrays(parameters[k].type.dtype)]
        return Indirection(
            self._parameters_in(effects.pointers | effects.escaped),
            frozenset(holders if effects.follows_held_arrays else ()),
            bool(effects.pointers & OUTSIDE),
            effects.follows_held_arrays and effects.wraps_holders,
            effects.follows_resources,
        )

    def widest_reach(self) -> frozenset[int]:
        """The parameters that those arrays may overlap, for any arguments that lie apart."""
        if (indirection := self.indirection) is None:
            return frozenset()
        is_unknown = indirection.anywhere or indirection.holders or indirection.in_resources
        if is_unknown or not indirection.pointers <= self.accessed:
            return self.accessed
        return indirection.pointers


class Program:
    """Immutable, and equal to any other of the same content.

    Sets of parameters hold their positions, which transformations keep. `reach` is those that may
    overlap an array which the kernel reaches through an address.
    """

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        origin: _Origin,
        make_function: Callable[[], Function],
        history: tuple[object, ...] = (),
        reach: frozenset[int] | None = None,
    ) -> None:
        self.name, self.parameters = message_text(name), tuple(parameters)
        self.batch_axes = sum(isinstance(step, tuple) for step in history)
        self.exact = "inexact" not in history
        self.written, self.used, self.filled = origin.written, origin.used, origin.filled
        self.accessed = origin.accessed
        self.spans, self.prints = origin.spans, ops.PRINT in origin.function.ops
        self.indirection, self.sums = origin.indirection, ops.ACCUMULATE in origin.function.ops
        self.reach = origin.widest_reach() if reach is None else reach
        self.code_digest = hashed(origin.digest, history, sorted(self.reach))
        self.first_thread, self.is_derivative, self.block_size = origin.purpose
        names = [parameter.name for parameter in parameters]
        self.digest = hashed(self.code_digest, name, list(self.spans), names, origin.purpose)
        self._origin, self._make_function, self._history = origin, make_function, history
        self._derived: dict[object, Program] = {}

    @staticmethod
    def of(
        name: str, parameters: Sequence[Parameter], function: Function, **purpose: Any
    ) -> "Program":
        return Program(
            name, parameters, _Origin(function, parameters, _Purpose(**purpose)), lambda: function
        )

    def remade(
        self,
        parameters: Sequence[Parameter],
        function: Function,
        name: str | None = None,
        **changes: Any,
    ) -> "Program":
        """Other code, with no batch axes, whose sums are as exact as this program's."""
        origin = _Origin(function, parameters, self._origin.purpose._replace(**changes))
        reach = self.reach & origin.accessed if origin.indirection else None
        made = Program(name or self.name, parameters, origin, lambda: function, reach=reach)
        return made if self.exact else made.inexact()

    def in_batch(self, axes: int) -> "Program":
        """For code that has these batch axes already."""
        history = (*self._history, *[()] * axes)
        parts = self.name, self.parameters, self._origin, lambda: self.function
        return Program(*parts, history, self.reach)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.digest == other.digest

    def __repr__(self) -> str:
        return f"{self.name}#{self.digest[:8]}"

    @cached_property
    def memo(self) -> Memo:
        return memo_for(self.digest)

    @cached_property
    def function(self) -> Function:
        with room_to_recurse():
            return self._make_function()

    def watched_pairs(self, for_races: bool) -> tuple[tuple[int, int], ...]:
        """The parameters whose sharing memory would change the code."""
        return tuple(x for x in self.pairs_that_matter(for_races) if INDIRECT not in x)

    def pairs_that_matter(self, for_races: bool) -> list[tuple[int, int]]:
        """The arrays whose sharing memory would change what atomics become, or what may race.

        Atomics care about stores only if threads are ordered, and may therefore communicate.
        """
        origin = self._origin
        stores_matter = for_races or ops.FETCH in origin.function.ops
        changed = origin.all_written if stores_matter else origin.all_updated
        return sorted({(min(a, b), max(a, b)) for a in changed for b in origin.all_accessed - {a}})

    @property
    def all_written(self) -> frozenset[int]:
        """`written`, and INDIRECT if the kernel writes through an address."""
        return self._origin.all_written

    def observes(self, group: frozenset[int]) -> bool:
        """Whether a thread may access these arrays plainly after accumulating into them."""
        origin = self._origin
        mask = sum(1 << position for position, owner in enumerate(origin.owners) if owner in group)
        return observes(origin.function, mask | (OUTSIDE if INDIRECT in group else 0))

    def reaching(self, reach: frozenset[int]) -> "Program":
        """For arguments of which only these can overlap what the kernel reaches by address."""
        if reach == self.reach:
            return self
        if reach not in self._derived:
            parts = self.name, self.parameters, self._origin, lambda: self.function, self._history
            self._derived[reach] = Program(*parts, reach)
        return self._derived[reach]

    def on_private_buffers(self) -> "Program":
        """For arguments whose addresses nobody knows unless the kernel takes them, as XLA's."""
        return self.reaching(self.reach & self.indirection.pointers) if self.indirection else self

    def _derive(
        self, step: object, types: Sequence[Any], make: Callable[[], Function]
    ) -> "Program":
        parameters = [Parameter(p.name, t) for p, t in zip(self.parameters, types, strict=True)]
        history = (*self._history, step)
        derived = Program(self.name, parameters, self._origin, make, history, self.reach)
        return self._derived.setdefault(step, derived)

    def inexact(self) -> "Program":
        """Float sums may be rounded in any order."""
        if not self._origin.function.ops & ops.ATOMICS:
            return self
        types = [parameter.type for parameter in self.parameters]
        return self._derived.get("inexact") or self._derive("inexact", types, lambda: self.function)

    def with_values_as_arrays(self) -> "Program":
        """Each by-value parameter becomes an array with no axes."""
        types = [parameter.type for parameter in self.parameters]
        if all(isinstance(type, ArrayType) for type in types):
            return self
        lengths = [len(part_types(type)) for type in types]
        return self._derived.get("arrays") or self._derive(
            "arrays",
            [type if isinstance(type, ArrayType) else ArrayType(type, 0) for type in types],
            lambda: with_values_in_arrays(self.function, lengths),
        )

    def batched(self, mask: tuple[bool, ...]) -> "Program":
        """Gains a leading launch axis, and so do the masked arrays: all written ones at least."""
        mask = tuple(map(bool, mask))
        if not all(mask[position] for position in self.written):
            raise ValueError("the members of a batch cannot write to one array")
        pairs = zip([parameter.type for parameter in self.parameters], mask, strict=True)
        return self._derived.get(mask) or self._derive(
            mask,
            [ArrayType(type.dtype, type.ndim + 1) if gains else type for type, gains in pairs],
            lambda: batched(self.function, [mask[owner] for owner in owners(self.parameters)]),
        )
