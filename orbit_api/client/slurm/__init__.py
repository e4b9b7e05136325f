"""Everything for Slurm: the connection, the log format, the adapter that submits work, and the reporter."""
