"""The record: cases, their originals and reviews, and the one intake that all doors use."""
