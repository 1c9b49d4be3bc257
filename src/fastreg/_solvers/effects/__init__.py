"""Huber and quantile fits with absorbed factors."""
