"""Reports a Slurm cluster to the fleet, as an ordinary user of it."""
