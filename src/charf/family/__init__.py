"""Pedigrees: their links, and inheritance along them."""
