"""Ways of holding X. Each gives the few operations of `base.Storage`."""
