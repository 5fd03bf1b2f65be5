"""Spatial resources. Each is a struct of arrays, which kernels build and query.

These are the classes and their builds. The queries are builtins, in `_library/`.

| Class | Files |
|---|---|
| `HashGrid` | `hash_grid`, `periodic_box` |
| `Bvh`, `Mesh` | `bvh`, `mesh`, `hierarchy`, `trees`, `fitting` |
| `Volume` | `volume`, the four `volume_*` files, `nanovdb/` |
| `Texture` | `textures`, `texture_checks`, `texels` |
| `MarchingCubes` | `iso_surfaces`, `marching_cubes`, `cube_cases` |
"""
