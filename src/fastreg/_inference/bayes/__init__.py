"""Posteriors, and the evidence."""
