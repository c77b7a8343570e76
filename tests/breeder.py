"""Simulated herds and crosses, whose parents are known."""

from dataclasses import replace

import numpy as np
from simulated import origins

from charf.cohort.markers import Cohort
from charf.cohort.source import MatrixSource
from charf.family.links import check_links

CHROMOSOMES, EACH = 12, 100


class Breeder:
    """Individuals are numbered as they are made."""

    def __init__(self, ploidy=2, seed=0, each=EACH):
        self.rng, self.ploidy, self.haplotypes, self.parents = np.random.default_rng(seed), ploidy, [], []
        self.frequency, self.each = self.rng.uniform(0.1, 0.9, CHROMOSOMES * each), each
        self.contigs = np.repeat(np.arange(1, CHROMOSOMES + 1).astype(str), each)

    def add(self, haplotypes, parents=(-1, -1)):
        self.haplotypes.append(np.array(haplotypes, np.int8))
        self.parents.append(parents)
        return len(self.parents) - 1

    def founder(self, inbred=False):
        drawn = self.rng.random((self.ploidy, len(self.frequency))) < self.frequency
        return self.add(drawn[[0] * self.ploidy] if inbred else drawn)

    def gamete(self, parent):
        pairs = self.rng.permutation(self.haplotypes[parent]).reshape(-1, 2, len(self.frequency))
        return [np.where(origins(self.rng, self.each, CHROMOSOMES, 1 / self.each).T.ravel(), *pair) for pair in pairs]

    def cross(self, sire, dam):
        return self.add(self.gamete(sire) + self.gamete(dam), (sire, dam))

    def double(self, parent):
        return self.add(self.gamete(parent) * 2, (parent, parent))

    def herd(self, generations=2, sires=6, dams=20, size=100):
        born = [self.founder() for _ in range(sires + dams)]
        for _ in range(generations):
            born = [self.cross(born[dam % sires], born[sires + dam]) for dam in self.rng.integers(dams, size=size)]
        return np.array(self.parents)

    def dosage(self, error=0.002):
        dosage = np.sum(self.haplotypes, axis=1).T
        return np.where(self.rng.random(dosage.shape) < error, self.rng.permuted(dosage, axis=1), dosage)

    def links(self, dosage, parents=None, depth=0):
        source = MatrixSource(dosage, self.ploidy, self.contigs[: len(dosage)], parents=parents)
        if depth:
            total = self.rng.poisson(depth, dosage.shape)
            alt, read = self.rng.binomial(total, (dosage / self.ploidy).clip(0.005, 0.995)), source.read
            reads = np.stack([total - alt, alt], axis=2).astype(np.uint8)
            source.read = lambda start, stop: replace(
                (calls := read(start, stop)), alleles=np.full_like(calls.alleles, -1), reads=reads[start:stop]
            )
        return check_links(Cohort(source), 0)
