"""One file for each gRPC service. A handler converts, calls and converts back."""
