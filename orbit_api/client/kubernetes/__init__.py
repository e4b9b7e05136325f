"""Everything for Kubernetes: the connection, the formats, the adapter that sends work, and the reporter."""
