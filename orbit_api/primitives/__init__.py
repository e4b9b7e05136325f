"""What every value is built from: errors, limits, checks, addresses, immutable maps and Orbit's version."""
