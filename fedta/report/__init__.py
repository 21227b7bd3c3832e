"""Showing progress and results to people."""
