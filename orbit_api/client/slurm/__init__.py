"""All of Slurm: its connection, its log format, the adapter that submits work there, and its reporter."""
