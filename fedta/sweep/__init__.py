"""Sweeps over settings and seeds: `spec` reads one, `run` trains and scores it, and `tables` and `plots` show it."""
