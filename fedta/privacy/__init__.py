"""Differentially private training. docs/privacy.md says what it protects."""

# The budgets that a config may ask for. Outside them the accountant is too slow, or the guarantee means nothing.
LEAST_EPSILON, MOST_EPSILON, LEAST_DELTA, MOST_DELTA = 0.05, 100, 1e-10, 0.1
