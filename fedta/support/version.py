"""This release's version. It stands here, and not in the package's metadata, so that a bare checkout knows it."""

VERSION = "1.2.0"
