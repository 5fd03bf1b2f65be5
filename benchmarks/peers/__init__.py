"""The twins for JAX and Taichi, each named for the kernel that it stands in for.

They live apart from the workloads because they cannot be defined without their packages, and only
that engine's process imports them. Where a twin could be written in several ways, it is written in
the fastest that was tried, and says what lost.
"""
