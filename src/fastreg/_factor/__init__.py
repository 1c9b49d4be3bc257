"""Factorisations of X, which a design's cache keeps."""
