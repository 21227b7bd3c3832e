"""Public data sets, with one module for each."""
