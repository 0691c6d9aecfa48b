"""All that needs torch: the `train` extra."""
