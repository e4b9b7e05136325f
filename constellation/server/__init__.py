"""The process around the core: asyncio, gRPC, access, leadership and metrics. Start at `serve.py`."""
