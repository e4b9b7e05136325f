"""A Constellation's promises, in memory, with one writer.

A change reads the state and either refuses or says which records to write. The ledger checks those
against quota and commits them in the same step. Nothing here touches a disk, a socket or a clock.
"""
