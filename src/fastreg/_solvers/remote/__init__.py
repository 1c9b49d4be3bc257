"""Quantile and Huber fits to Dask collections, from a few passes that each return a sample."""
