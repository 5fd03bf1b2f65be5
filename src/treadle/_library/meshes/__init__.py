"""Queries of a `Bvh` or a `Mesh`. `layout.py` describes the tree that they share."""
