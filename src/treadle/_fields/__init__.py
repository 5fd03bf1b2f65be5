"""Arrays that know their domain. `treadle.fields` is the public face.

`domains` has the labels, and `indexing` turns keys into them. `layout` and `masks` work on bare
arrays, of NumPy or JAX alike. `field` joins the two, and the rest builds on it. Inside a field
operator the arrays are `expressions`, which `lazy` builds from `indices` and `functions`. No module
here imports JAX or xarray until it is used.
"""
