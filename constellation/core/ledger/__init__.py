"""A Constellation's promises, in memory, with one writer.

The ledger checks the records that a change would write against quota, and commits them in the same step. It knows no
rule for jobs or rollouts, and touches no disk, socket or clock.
"""
