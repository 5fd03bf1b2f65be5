"""Each of PyTorch's transformations gives what it does for PyTorch's own operations."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from support.torch_kernels import CASES, random


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def loss_of(f):
    return lambda *args: sum((result * result.cos()).sum() for result in f(*args))


def every(args):
    return tuple(range(len(args)))


def with_grad(args):
    return tuple(x.clone().requires_grad_() for x in args)


def backward(f, args):
    return torch.autograd.grad(f(*(args := with_grad(args))), args)


def twice_backward(f, args):
    slopes = torch.autograd.grad(loss_of(f)(*(args := with_grad(args))), args, create_graph=True)
    return torch.autograd.grad(sum(x.square().sum() for x in slopes), args, materialize_grads=True)


def duals(f, args):
    with forward_ad.dual_level():
        results = f(*[forward_ad.make_dual(x, x.cos()) for x in args])
        return [tuple(forward_ad.unpack_dual(result)) for result in results]


def batch_of(args):
    return tuple(torch.stack([x, -x, x * 0.5]) for x in args)


def first_mapped(f, args):
    return func.vmap(f, (-1, *[None] * len(args[1:])))(batch_of(args)[0].movedim(0, -1), *args[1:])


def vectorised_jacobian_twice(f, args):
    args = with_grad(args)
    rows = functional.jacobian(lambda *x: f(*x)[0], args, create_graph=True, vectorize=True)
    return torch.autograd.grad(sum(x.square().sum() for x in rows), args, materialize_grads=True)


TRANSFORMATIONS = {
    "call": lambda f, args: f(*args),
    "backward": lambda f, args: backward(loss_of(f), args),
    "backward twice": twice_backward,
    "duals": duals,
    "checkpoint": lambda f, args: backward(
        lambda *x: checkpoint(loss_of(f), *x, use_reentrant=False), args
    ),
    "vectorised jacobian": vectorised_jacobian_twice,
    "vmap": lambda f, args: func.vmap(f)(*batch_of(args)),
    "vmap of the first": first_mapped,
    "vmap twice": lambda f, args: func.vmap(func.vmap(f))(*batch_of(batch_of(args))),
    "backward of vmap": lambda f, args: backward(loss_of(lambda *x: first_mapped(f, x)), args),
    "grad": lambda f, args: func.grad(loss_of(f), every(args))(*args),
    "vmap of grad": lambda f, args: func.vmap(func.grad(loss_of(f), every(args)))(*batch_of(args)),
    "jacrev": lambda f, args: func.jacrev(f, every(args))(*args),
    "jacfwd": lambda f, args: func.jacfwd(f, every(args))(*args),
    "hessian": lambda f, args: func.hessian(loss_of(f))(*args),
    "jacfwd twice": lambda f, args: func.jacfwd(func.jacfwd(loss_of(f)))(*args),
    "jacrev of jacfwd": lambda f, args: func.jacrev(func.jacfwd(loss_of(f)))(*args),
    "jacrev twice": lambda f, args: func.jacrev(func.jacrev(loss_of(f)))(*args),
    "functionalize": lambda f, args: func.functionalize(f)(*args),
    "graph": lambda f, args: make_fx(f, tracing_mode="fake")(*args)(*[-x for x in args]),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_transformation_gives_what_it_does_for_pytorchs_own_operations(case, name):
    transformed, args = TRANSFORMATIONS[name], case.arguments()
    torch.testing.assert_close(transformed(case.ours, args), transformed(case.theirs, args))


def test_gradcheck_passes_to_second_order_in_both_modes(case):
    def f(*args):
        return tuple(case.ours(*args))

    args = with_grad(case.arguments())
    assert torch.autograd.gradcheck(
        f, args, check_forward_ad=True, check_batched_grad=True, check_batched_forward_grad=True
    )
    assert torch.autograd.gradgradcheck(f, args, check_fwd_over_rev=True, fast_mode=True)


def test_opcheck_passes_for_each_operator_of_a_call_and_its_gradient(case):
    calls = []

    class Noting(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "treadle":
                calls.append((operator, args))
            return operator(*args, **kwargs or {})

    args = with_grad(case.arguments())
    with Noting():
        results = case.ours(*args)
    forward_calls = len(calls)
    loss = sum(result.square().sum() for result in results)
    if case not in (CASES["branch"], CASES["rule"]):  # Their backward passes are many operations.
        with Noting():
            loss.backward()
    assert forward_calls == 1
    for operator, (key, sizes, device, *tensors) in calls:
        fresh = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in tensors]
        torch.library.opcheck(operator, (key, sizes, device, *fresh))


def test_vmap_has_the_bits_of_a_loop(case):
    batch = case.arguments(5)
    looped = zip(*[case.ours(*member) for member in zip(*batch, strict=True)], strict=True)
    for mapped, members in zip(torch.vmap(case.ours)(*batch), looped, strict=True):
        assert torch.equal(mapped, torch.stack(members))


def test_arguments_stay_as_they_were_and_results_are_new(case):
    args = case.arguments()
    for transformed in case.ours, lambda *x: func.vjp(case.ours, *x)[0]:
        for result in transformed(*args):
            result.fill_(9.0)
        torch.testing.assert_close(args, case.arguments(), rtol=0, atol=0)


def test_ties_are_split_evenly():
    x, top = torch.tensor([2.0, 1.0, -2.0, 1.0]).double(), torch.tensor([4.0, 0.0]).double()
    for name in "backward", "duals", "hessian":
        found, expected = (TRANSFORMATIONS[name](f, (x, top)) for f in CASES["maximum"][:2])
        torch.testing.assert_close(found, expected)


def test_an_empty_batch_gives_empty_results():
    (y,) = torch.vmap(CASES["stencil"].ours, (0, None))(random(0, 4), 2.0)
    assert y.shape == (0, 4)
