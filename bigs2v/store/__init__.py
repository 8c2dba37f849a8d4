"""The Zarr store of M and Z: `build` writes it and `reader` streams it."""
