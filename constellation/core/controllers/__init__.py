"""Loops that follow the ledger, and the agents' reports, and propose what should come next. They do no I/O."""
