"""The rules for Missions, jobs, rollouts, nodes and moves.

Each change reads the ledger's state, and either refuses or returns the records to write. It modifies nothing itself.
"""
