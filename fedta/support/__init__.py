"""Small helpers that know nothing of learning: units, seeds, locks, the terminal and the operating system."""
