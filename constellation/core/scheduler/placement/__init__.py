"""Where work can go: the nodes as arrays, which of them are feasible, their scores, and what could be preempted."""
