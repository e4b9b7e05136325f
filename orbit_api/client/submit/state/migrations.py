"""Brings `client.sqlite` from format 1 to the newest. No other code knows the old format."""

# Format 1 filed Kubernetes and Slurm clusters under their plane's address with " external" after it.
FROM_FORMAT_1 = "UPDATE OR REPLACE constellations SET plane = replace(plane, ' external', '');"
