"""A device's side of a federation across machines."""
