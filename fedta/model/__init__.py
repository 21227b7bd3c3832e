"""The float network, the global model that spans resolutions, and its way to integers."""
