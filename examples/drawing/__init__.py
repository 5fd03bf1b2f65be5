"""The pictures: a module for each example, over `canvas` and `lighting`. No kernels are here."""
