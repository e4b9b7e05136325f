"""Slurm's commands, which `orbit slurm install` writes. They only translate, to and from Orbit's own terms."""
