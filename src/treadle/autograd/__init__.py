"""Jacobians of kernels and of Python functions that launch them, and checks of gradients."""

from treadle.autograd._checks import gradcheck, gradcheck_tape
from treadle.autograd._jacobians import jacobian, jacobian_fd
from treadle.autograd._plots import jacobian_plot

__all__ = ["gradcheck", "gradcheck_tape", "jacobian", "jacobian_fd", "jacobian_plot"]
