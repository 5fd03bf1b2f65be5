"""NanoVDB, version 32, as a file format. Nothing here knows how a `Volume` lays out its voxels."""
