"""The transport, over Flower's SuperLink and SuperNode. Only this package imports Flower's internals."""
