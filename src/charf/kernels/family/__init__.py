"""Kernels that follow alleles through a pedigree."""
