"""A grid of settings and seeds: `spec` reads it, `run` trains and scores, `tables` and `plots` show the result."""
