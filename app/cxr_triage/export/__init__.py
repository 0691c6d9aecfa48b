"""Reviewed cases as a manifest with de-identified images."""
