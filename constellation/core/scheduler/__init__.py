"""Chooses nodes for Pending capsules. It sees requests, never usage, and only proposes: the ledger commits."""
