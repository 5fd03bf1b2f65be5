"""Makes a failing program smaller, one step at a time, for as long as it fails in the same way."""

import ast
import re
import warnings

_PRIVATE = re.compile(r"\b(out|own|spare|end\d+|row\d+|kept)_")
_ROUTE = re.compile(
    r"(?P<name>\b[a-z0-9]+_\w+)_(alias(?=\[)|held\.box\.data|boxed\[[^]]*\]\.data)"
    r"|wp\.array\(ptr=(?P<addressed>[a-z0-9]+_[^\W_]+)(\.ptr|_address), .*?dtype=[\w.]+\)"
)


def _is_protected(node):
    """What keeps a loop finite, a store to the thread's own cell, or an address in bounds."""
    if isinstance(node, ast.Subscript):
        is_by_thread = re.match(r"\(?(i, j|j|slot\d+)\b", ast.unparse(node.slice))
        return bool(is_by_thread and _PRIVATE.search(ast.unparse(node.value)))
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) == "wp.array"
    if isinstance(node, ast.Assign):
        return ast.unparse(node.value) == "wp.tid()"
    return isinstance(node, ast.AugAssign) and ast.unparse(node.target).startswith("k")


def _replacements(node):
    """Lists of nodes to put in its place."""
    if isinstance(node, ast.stmt):
        yield []
        if not isinstance(node, ast.FunctionDef):
            yield from filter(None, (getattr(node, "body", None), getattr(node, "orelse", None)))
    elif isinstance(node, ast.expr) and not isinstance(node, ast.Name | ast.Constant):
        children = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        if ast.unparse(node).endswith(" & 3"):  # It keeps a loop short.
            children = []
        yield from ([x] for x in children if not isinstance(x, ast.Name) or x.id != "wp")
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            yield [ast.Name("j")]


def _candidates(tree, node):
    """Edits `tree` in place, yields its text, and undoes the edit."""
    for field, value in list(ast.iter_fields(node)):
        is_kept = isinstance(node, ast.FunctionDef) and field != "body"
        if is_kept or isinstance(node, ast.While) and field == "test":
            continue
        children = value if isinstance(value, list) else [value]
        for k, child in enumerate(children):
            if not isinstance(child, ast.AST) or _is_protected(child):
                continue
            for new in _replacements(child):
                edited = [*children[:k], *new, *children[k + 1 :]]
                setattr(node, field, edited if isinstance(value, list) else edited[0])
                yield ast.unparse(tree) + "\n"
            setattr(node, field, value)
            yield from _candidates(tree, child)


def _without_unused_parameters(source):
    tree = ast.parse(source)
    kernel = tree.body[-1]
    used = {node.id for node in ast.walk(kernel) if isinstance(node, ast.Name)}
    kernel.args.args = [each for each in kernel.args.args if each.arg in used]
    return ast.unparse(tree) + "\n"


def _with_direct_arrays(source, still_fails):
    """Tries each array's own parameter in place of each other way to it."""
    for found in reversed(list(_ROUTE.finditer(source))):
        name = found["name"] or found["addressed"]
        candidate = source[: found.start()] + name + source[found.end() :]
        if f"{name}: " in source and still_fails(candidate):
            source = candidate
    return source


def _is_python(source):
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "candidate", "exec")
    except SyntaxError:
        return False
    return "def kernel" in source


def shrink(source, still_fails):
    source, start, tried = ast.unparse(ast.parse(source)) + "\n", 0, set()
    while True:
        tree = ast.parse(source)
        candidates = list(enumerate(_candidates(tree, tree)))
        # Going on from the last success spares retrying all that came before it.
        for position, candidate in candidates[start:] + candidates[:start]:
            if len(candidate) < len(source) and candidate not in tried and _is_python(candidate):
                tried.add(candidate)
                if still_fails(candidate):
                    source, start = candidate, position
                    break
        else:
            source = _with_direct_arrays(source, still_fails)
            lean = _without_unused_parameters(source)
            return lean if still_fails(lean) else source
