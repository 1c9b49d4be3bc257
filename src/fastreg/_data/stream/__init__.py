"""Squared-loss fits from sufficient statistics, whose size does not grow with the rows."""
