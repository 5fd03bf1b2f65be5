"""Damages the bodies of a module's functions, and leaves it valid Python."""

import ast
import copy
import warnings

import treadle as wp
from treadle._frontend.function import Function, Intrinsic

_EXPRESSIONS = """
None; True; 0; -1; 2.5; 1e999; 2**70; -2**63; 1j; "text"; b"b"; ...; (); (1, 2); []; [$, $]; {}
{1: $}; {$}; wp; int; wp.vec3; wp.sin; Item; kernel; missing; range; wp.array; wp.tid(); wp.tid
$[0]; $[0.5]; $[99]; $[$]; $[$, $]; $[:]; $[::0]; $[$:$]; $[None]; $[...]; $[()]; $[True]; $["a"]
$.x; $.shape; $.shape[$]; $.ptr; $.dtype; $.n; $.size; $.ndim; $.__class__; $(); $($); $(a=$)
$(*$); $(**$); -$; ~$; not $; +$; $ @ $; $ ** $; $ << $; $ / 0; $ % 0.0; $ // $; $ is $; $ in $
$ is None; $ < $; $ == $; $ and $; $ if $ else $; ($, $); (*$, $); (y := $); lambda: $; f"{$}"
[y for y in $]; (yield $); len($); type($); type($)($); range($); range($, $, $); int($); bool($)
float($); abs($); min($); max($, $); enumerate($); zip($, $); reversed($); print($); tuple($)
wp.static($); wp.vec3($); wp.mat22($, $); Item($); wp.zeros($, dtype=$); wp.printf("%d", $)
wp.array(ptr=$, shape=$, dtype=$); wp.vector($, length=$); wp.matrix($, shape=$); wp.cast($, $)
wp.identity(n=$, dtype=$); wp.grad($)($); wp.adjoint[$]; wp.printf($); wp.vec3(dtype=$)
"""
_STATEMENTS = """
pass; break; continue; return; return $; return $, $; del j; assert $; assert $, $; raise $; $
global y; import math; y: int; y: $ = $; y = z = $; y, z = $; y, *z = $; [y, z] = $; y += $; j = $
j @= $; j **= $; $[$] = $; $[$] += $; $[:] = $; $.x = $; $.shape = $; () = $; while $: pass
while True: break; for y in $: j = y; for y, z in $: pass; for j in range($): continue
if $: j = $; with $: pass; def inner(): pass; class Inner: pass
"""


def _templates(text):
    return [each for line in text.strip().splitlines() for each in line.split("; ")]


_BUILTINS = sorted(name for name, x in vars(wp).items() if isinstance(x, Function | Intrinsic))
_OPERATORS = [kind() for kind in ast.operator.__subclasses__()]


def _places(node):
    """Each node below this one, with the list or the attributes that hold it, and its key."""
    for field, value in ast.iter_fields(node):
        if isinstance(node, ast.FunctionDef) and field != "body":
            continue
        holder, keys = (value, range(len(value))) if type(value) is list else (vars(node), [field])
        for key in keys:
            if isinstance(holder[key], ast.AST):
                yield holder, key
                yield from _places(holder[key])


def _mutate(tree, rng):
    places = [place for function in tree.body for place in _places(function)]
    of = {
        kind: [(holder, key) for holder, key in places if isinstance(holder[key], kind)]
        for kind in (ast.expr, ast.stmt, ast.operator)
    }

    def any_of(kind):
        holder, key = rng.choice(of[kind])
        return holder[key]

    def filled(template, old=None):
        while "$" in template:
            hole = ast.unparse(old if old and rng.random() < 0.4 else any_of(ast.expr))
            if rng.random() < 0.3:
                hole = rng.choice([each for each in _templates(_EXPRESSIONS) if "$" not in each])
            template = template.replace("$", f"({hole})", 1)
        return ast.parse(template).body[0]

    kind = rng.choice([ast.expr] * 4 + [ast.stmt] * 2 + [ast.operator])
    holder, key = rng.choice(of[kind] or of[kind := ast.expr])
    if kind is ast.operator:
        holder[key] = rng.choice(_OPERATORS)
    elif rng.random() < 0.25:
        holder[key] = copy.deepcopy(any_of(kind))
    elif kind is ast.stmt:
        holder[key : key + rng.randint(0, 1)] = [filled(rng.choice(_templates(_STATEMENTS)))]
    else:
        call = f"wp.{rng.choice(_BUILTINS)}({', '.join('$' * rng.randint(0, 3))})"
        template = call if rng.random() < 0.25 else rng.choice(_templates(_EXPRESSIONS))
        holder[key] = filled(template, holder[key]).value


def mutant(source, rng):
    while True:
        tree = ast.parse(source)
        try:
            with warnings.catch_warnings(action="ignore"):
                _mutate(tree, rng)
                compile(text := ast.unparse(tree) + "\n", "mutant", "exec")
        except SyntaxError:
            continue
        return text
