"""Fits to Dask collections. Dask itself is imported only once the user has handed one over."""
