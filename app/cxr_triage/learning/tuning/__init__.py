"""Fit the network's last two layers to a site. The rest, and so the gates, stay as they are."""
