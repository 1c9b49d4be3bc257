"""Group, multi-task and concave penalties."""
