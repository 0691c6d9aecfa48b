"""The hospital's other systems."""
