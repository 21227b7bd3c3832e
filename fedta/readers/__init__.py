"""Reading one file into a recording."""
