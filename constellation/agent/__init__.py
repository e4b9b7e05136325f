"""The node agent, which runs capsules on one Linux machine.

It hands each capsule to its keeper: a second process, which starts, watches and restarts Payloads. The two share only
a folder for each run, so the agent can die, restart or be upgraded while the work goes on.
"""
