import os

import pytest

from charf import cli

for variable in cli.THREAD_VARIABLES:
    os.environ.setdefault(variable, "1")


def simulated(folder, name, *flags):
    assert cli.run(["simulate", "-o", str(folder / name), "--samples=60", "--markers=600", *flags]) == 0
    return folder / name


@pytest.fixture(scope="session")
def demo_vcf(tmp_path_factory):
    """60 samples x 600 markers on three chromosomes, with a tenth of the calls missing."""
    return simulated(tmp_path_factory.mktemp("demo"), "demo.vcf.gz")


@pytest.fixture(scope="session")
def demo_truth(tmp_path_factory):
    """`demo_vcf` with nothing missing."""
    return simulated(tmp_path_factory.mktemp("demo"), "truth.vcf.gz", "--missing=0")


@pytest.fixture(scope="session")
def read_dosage():
    """Reads a diploid VCF's alternate allele counts, variants x samples, with -1 for missing."""
    import cyvcf2
    import numpy as np

    def read(path):
        counts = np.array([variant.gt_types.copy() for variant in cyvcf2.VCF(str(path), gts012=True)])
        return np.where(counts == 3, -1, counts)

    return read
