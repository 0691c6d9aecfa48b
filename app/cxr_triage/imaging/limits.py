"""The largest input that is read."""

MAX_FILE_BYTES = 200 * 2**20
MAX_PIXELS = 8000 * 8000
