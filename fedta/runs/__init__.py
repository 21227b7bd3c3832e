"""What a run keeps on disk: its folder, its model and its results."""
