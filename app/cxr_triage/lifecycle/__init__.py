"""Which bundle serves, which is on trial, and the proof that one may replace the other."""
