"""Readers for the user's recordings, in the files that their devices and tools save. docs/data.md lists the formats."""
