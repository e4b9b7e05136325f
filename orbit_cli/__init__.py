"""The `orbit` command, with its demo and simulator. Only this package may import both fleet and constellation."""
