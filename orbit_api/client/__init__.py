"""Everything that acts with a user's own credentials. No server imports it."""
