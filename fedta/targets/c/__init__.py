"""The target "c": a folder of plain C for a microcontroller."""
