"""Users' own recordings, in files as they save them. docs/data.md says what is read."""
