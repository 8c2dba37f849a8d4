"""The out-of-core steps on Dask: tasks, spilling and numbering."""
