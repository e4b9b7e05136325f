"""Right-sizing: what a Module has used, and the requests and memory limit that follow. It only advises."""
