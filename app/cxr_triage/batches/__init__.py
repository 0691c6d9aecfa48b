"""Many files at once: the API, the upload page and their background work."""
