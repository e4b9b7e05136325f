"""`--certs auto`: a Constellation's own CA, the tokens that let machines and users in, and the port where they do."""
