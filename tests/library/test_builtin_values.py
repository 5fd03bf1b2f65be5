"""Every case in the tables gives its reference's value, from Python and as machine code."""

import numpy as np
import pytest

import treadle as wp
from support import builtin_runs
from support.builtin_cases import topics
from support.oracle import settings

# More than one SIMD group, and not a whole number of them.
COUNT = 19


def batches():
    for topic, module in topics().items():
        cases = getattr(module, "CASES", ())
        for dtype in dict.fromkeys(dtype for case in cases for dtype in case.dtypes):
            chosen = [case for case in cases if dtype in case.dtypes]
            yield pytest.param(chosen, dtype, id=f"{topic}-{dtype.__name__}")


def assert_agrees(case, dtype, row, results, how):
    for result, wanted in zip(results, builtin_runs.expected(case, dtype, row), strict=True):
        result, wanted = np.asarray(result), np.asarray(wanted)
        context = f"{case.name}{tuple(x.tolist() for x in row)} {how}"
        assert result.shape == wanted.shape, context
        if result.dtype.kind == "f":
            scale = max(1.0, np.abs(wanted[np.isfinite(wanted)]).max(initial=0.0))
            tolerance = case.ulps * float(np.finfo(result.dtype).eps) * scale
            agree = np.isclose(result.astype(float), wanted, 0, tolerance, equal_nan=True)
        else:
            agree = result == wanted.astype(result.dtype)
        assert agree.all(), f"{context} gave {result}, not {wanted}"


@pytest.mark.parametrize("cases, dtype", list(batches()))
def test_builtins_agree_with_their_references(cases, dtype, tmp_path):
    samples = [case.samples(dtype, COUNT) for case in cases]
    result_types = []
    for case, columns in zip(cases, samples, strict=True):
        row = [column[0] for column in columns]
        results = builtin_runs.from_python(case, dtype, row)
        types = list(map(builtin_runs.type_of, results))
        components = [wp.dtype_to_numpy(type._wp_scalar_type_) for type in types]
        assert_agrees(case, dtype, row, map(np.asarray, results, components), "from Python")
        result_types.append(types)

    # SIMD code takes several times as long to compile, so only the usual type gets it.
    with settings(**({} if dtype is wp.float32 else {"lanes": 1})):
        outputs = builtin_runs.as_machine_code(tmp_path, cases, dtype, samples, result_types, COUNT)
    for case, columns, results in zip(cases, samples, outputs, strict=True):
        for k in range(COUNT):
            row = [column[k] for column in columns]
            assert_agrees(case, dtype, row, [each[k] for each in results], "in a kernel")
