"""Fill missing genotypes in SNP cohorts without a reference panel."""

__version__ = "0.1.0"
