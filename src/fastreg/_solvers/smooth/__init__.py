"""Losses with a derivative: Huber, expectile, Student's t and bisquare."""
