"""Decides which work starts next, and where. The scheduler proposes placements, and the ledger validates them.

These invariants hold between any two steps:

1. The node table matches the ledger's free room, and `running` matches the ledger's placed capsules.
2. Each Pending capsule is in one subqueue, which is active, blocked or set aside.
3. Blocked work that could start is marked as woken, or a cycle is due that will mark it.
4. Work uses room that is reserved for work ahead of it only if it will end before the reservation starts.
"""
