"""Kollias's latent clusters: named groups of reviewed cases, and the cases most like a new one."""
