"""A grid of settings and seeds: `spec` reads it, `jobs` trains and scores, `tables` and `plots` show the result."""
