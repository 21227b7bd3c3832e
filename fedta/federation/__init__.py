"""FedTA's Algorithm 1: a client's training, and the server's averaging."""
