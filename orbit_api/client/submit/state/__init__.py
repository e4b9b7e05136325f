"""What a client remembers between runs, in `client.sqlite`."""
