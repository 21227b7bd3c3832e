"""Federated training, as in the FedTA paper's Algorithm 1: rounds, clients, and the server's aggregators."""
