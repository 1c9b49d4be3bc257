"""The checked arguments of a fit; and the loss and the regulariser as solvers see them."""
