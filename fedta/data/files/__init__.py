"""The user's own files. docs/data.md describes their formats, and how they become samples."""
