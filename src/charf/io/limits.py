"""The largest input that is accepted."""

SAMPLES = 1_000_000
ALLELES = 500  # at one site, REF included
PLOIDY = 32
GENOTYPES = 200_000  # that are possible for one call, given its ploidy and the site's alleles
LINE_BYTES = 1 << 28  # also the limit on the whole header
POSITION = (1 << 40) - 1
