"""A Constellation's record of its nodes and work, in memory, with one writer.

The ledger checks the records that a change would write against quota, and commits them in the same step. It has no
rules for jobs or rollouts, and uses no disk, socket or clock.
"""
