"""Encoders, which turn signals and still images into events."""
