"""Horizontal autoscaling, as Kubernetes does it, from the agents' samples. No fleet plane is involved.

`replicas` turns samples into a count, `pacing` holds that to its windows and rate limits, `controller` runs the two
once a period, and `executor` writes the result through the ledger.
"""
