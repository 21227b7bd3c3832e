"""The float network, the global model that spans all resolutions, and folding a network for the chip."""
