"""Differentially private training. docs/privacy.md says what it protects."""
