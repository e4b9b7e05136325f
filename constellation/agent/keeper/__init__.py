"""The process that runs a node's capsules. It needs neither the agent nor the Constellation, and loads no gRPC."""
