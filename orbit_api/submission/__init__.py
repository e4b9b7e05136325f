"""Acting across a fleet, as a client with its user's own credentials: choose a cluster, send once, find and follow."""
