"""Turns an inventory of nodes and teams into a summary for each plane. Nothing here can block or change a cluster."""
