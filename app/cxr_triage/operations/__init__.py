"""Metrics, backups, retention and erasure."""
