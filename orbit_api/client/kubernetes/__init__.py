"""All of Kubernetes: its connection, its formats, the adapter that sends work there, and its reporter."""
