"""Orbit's data model: frozen values that validate themselves. Files and wire messages both convert to these types."""
