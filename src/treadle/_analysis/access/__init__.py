"""The access analysis: which cells each thread and each trip of a loop reaches.

`forms.py` writes an index as an affine form. The other modules are queries on those forms.
"""
