"""Derivatives. Only forward rules are written; reverse mode transposes what they emit.

`_pipeline/derivatives.py` runs these stages in order, and `gradient.py` is a short example of that.

| Stage | Files |
|---|---|
| Find the values that have derivatives | `activity` |
| Prepare points that are not smooth | `splitting`, `factors`; `poles`, `polar_forms`; `ties` |
| Forward mode | `forward`, with `rules`, `shadowing` and `linearity` |
| Handle stores that threads share | `claims` |
| Keep what reverse mode would overwrite | `logs`, with `settled` and `scratch`; `hoisting` |
| Reverse mode | `transpose`, with `cotangents` and `reversal` |
| Drop what is not wanted | `pruning` |

A value is *active* if it depends on what is being differentiated. In a function that forward mode
has made, the tangents are *linear*, and all other values are *coefficients*.
"""
