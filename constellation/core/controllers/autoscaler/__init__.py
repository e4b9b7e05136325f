"""Horizontal autoscaling, as Kubernetes does it, from the agents' samples. No fleet plane is involved.

`replicas` turns samples into a replica count, `pacing` applies stabilisation windows and rate limits, `controller` runs
both once a period, and `executor` writes the result to the ledger.
"""
