"""Uploads and results, beside the ledger."""
