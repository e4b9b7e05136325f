"""`--certs auto`: a Constellation's own CA, the tokens that admit machines and users, and the enrolment port."""
