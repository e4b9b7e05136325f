"""The rules for Missions, jobs, rollouts, nodes and moves.

Each change reads the ledger's state, and either refuses or says which records to write. It changes nothing itself.
"""
