"""Input, the design, and every pass over it: the only code that touches X."""
