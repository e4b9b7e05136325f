"""gRPC, TLS and HTTP set-up that the servers and clients share."""
