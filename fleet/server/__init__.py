"""The process around the core: gRPC, access, metrics and the page. Start at `serve.py`."""
