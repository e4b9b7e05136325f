"""An inventory of nodes and teams, to a summary, to each plane. Nothing here can hold up or change a cluster."""
