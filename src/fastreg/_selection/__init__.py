"""Choosing alpha from held-out rows."""
