"""Learn from a site's unlabelled radiographs, and measure what that gave."""
