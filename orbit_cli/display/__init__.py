"""All that the commands print: tables, JSON, notes and logs."""
