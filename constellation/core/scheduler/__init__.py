"""Decides which work starts next, and where. It proposes, and the ledger checks again.

These hold between any two steps:

1. The node table has the ledger's rooms, and `running` has its placed capsules.
2. Each Pending capsule is in one subqueue, which is active, blocked or set aside.
3. Blocked work that could start is marked as woken, or a cycle is due that will mark it.
4. Work starts only in room that the reservations ahead of it leave, or that it will have left in time.
"""
