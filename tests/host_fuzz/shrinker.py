"""Deletes statements from a failing program, for as long as it fails in the same way."""

from host_fuzz.programs import Statement, edits


def _simpler(statement):
    """Nothing, or the statements of one of its blocks."""
    yield []
    for part in statement.parts:
        if not isinstance(part, str):
            yield [each for each in part if isinstance(each, Statement)]


def shrink(program, still_fails):
    start, tried = 0, set()
    while True:
        bodies = list(enumerate(edits(program.body, _simpler)))
        # Going on from the last success spares retrying all that came before it.
        for position, body in bodies[start:] + bodies[:start]:
            if body not in tried:
                tried.add(body)
                if still_fails(program._replace(body=body)):
                    program, start = program._replace(body=body), position
                    break
        else:
            return program
