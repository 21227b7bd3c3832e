"""The user's own files. docs/data.md describes their formats, and docs/recordings.md how they become samples."""
