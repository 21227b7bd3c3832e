"""The transport, over Flower's SuperLink and its Fleet API. Only this package imports Flower's internals."""
