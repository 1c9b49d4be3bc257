"""From a frame and a formula to named columns. The only code that imports formulaic."""
