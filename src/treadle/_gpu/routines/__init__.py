"""What runs on a GPU besides users' kernels, written in the kernel language.

Addresses, sizes and positions are int64 throughout.
"""
