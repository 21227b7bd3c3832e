class CompilerOptions:
    """Lava looks for this to decide that a chip is available."""
