"""What a variant says of each of a kernel's IR parameters."""

from treadle._analysis.access.targets import Group
from treadle._analysis.effects import OUTSIDE
from treadle._llvm.entry import ArrayLayout
from treadle._pipeline.program import INDIRECT, Program, owners
from treadle._pipeline.variant import CONFORMS, SELF_OVERLAPPING, STRIDED, Variant


def sharing_groups(program: Program, variant: Variant, for_races: bool = False) -> list[Group]:
    """The written arrays, each joined with those that overlap it."""
    sets = {position: frozenset([position]) for position in sorted(program.all_written)}
    overlaps = {*variant.overlaps, *[(INDIRECT, position) for position in program.reach]}
    # Whatever overlaps an array whose address is followed can be reached through that address too.
    overlaps |= {
        (INDIRECT, x) for pair in variant.overlaps if program.reach & {*pair} for x in pair
    }
    for pair in (x for x in program.pairs_that_matter(for_races) if x in overlaps):
        joined = frozenset(pair).union(*[sets.get(position, ()) for position in pair])
        sets.update(dict.fromkeys(joined, joined))
    owner_of = owners(program.parameters)
    return [
        Group(
            sum(1 << position for position, owner in enumerate(owner_of) if owner in members)
            | (OUTSIDE if INDIRECT in members else 0),
            program.observes(members),
            len(members) > 1
            or any(k == INDIRECT or variant.layouts[k] & SELF_OVERLAPPING for k in members),
        )
        for members in dict.fromkeys(sets.values())
    ]


def array_layouts(program: Program, variant: Variant) -> list[ArrayLayout]:
    flags = [variant.layouts[owner] for owner in owners(program.parameters)]
    return [ArrayLayout(bool(each & STRIDED), bool(each & CONFORMS)) for each in flags]
