"""Mutual TLS: the handshake's credentials, who a certificate names, and the CA that issues them."""
