"""What the server and the devices agree on: messages, configs, addresses and keys."""
