"""Find the labels that are likely to be wrong. Only ImageNet's features need torch."""
