"""The only place where a `Certificate` is made."""
