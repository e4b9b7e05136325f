"""One file for each group of commands. Only the typed command's is loaded, and servers and parsers only if it runs."""
