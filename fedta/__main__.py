"""The entry point of `python -m fedta`."""

from fedta.cli import main

main()
