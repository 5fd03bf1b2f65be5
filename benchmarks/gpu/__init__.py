"""The benchmark's kernels on a GPU. Run `make bench-gpu`."""
