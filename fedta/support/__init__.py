"""Small helpers that know nothing of learning: units, seeds, text files, locks and the terminal."""
