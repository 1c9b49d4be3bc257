"""From a formula and a frame to a `Regression`. Only regression.py imports without the extra."""
