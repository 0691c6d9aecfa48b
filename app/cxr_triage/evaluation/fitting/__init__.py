"""All that is fitted after the network, on the served runtime and without torch."""
