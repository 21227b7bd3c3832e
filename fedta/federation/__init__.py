"""FedTA's Algorithm 1: the round loop, and clients that live in this process."""
