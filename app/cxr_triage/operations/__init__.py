"""Running the service: its server, metrics, backups, retention and erasure."""
