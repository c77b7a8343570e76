"""Sex chromosomes, the sex that they tell, and so which of two parents is the sire."""

import re
from collections import defaultdict

import numpy as np

from charf.cohort.frequencies import heterozygote_counts
from charf.cohort.markers import Cohort
from charf.cohort.pedigree import UNKNOWN
from charf.cohort.spans import Layout, Span

NAMED = re.compile(r"(?:chr)?_?(x|y|xy|z|w|mt?|pt|pltd|par\d?)", re.IGNORECASE)
MALE, FEMALE = 1, -1
PROBED_CONTIGS, READ_VARIANTS = 50, 1_000
FEWEST_HETEROZYGOTES = 8  # that the allele frequencies must lead to expect
ONE_COPY, TWO_COPIES = 0.05, 0.3  # shares of those


def sex_chromosomes(cohort: Cohort) -> dict[int, int]:
    """The contigs that are no autosomes, each with the sex that has one copy where the other has two, or 0."""
    source = cohort.source
    names = {index: match[1].lower() for index, name in enumerate(source.contigs) if (match := NAMED.fullmatch(name))}
    found = {index: {"x": MALE, "z": FEMALE}.get(name, 0) for index, name in names.items()}
    if not any(found.values()) and source.ploidy_counts.get(1) and len(source.ploidy_counts) > 1:  # PLINK's numbers
        largest = np.argsort(-np.bincount(source.variant_contig))[:PROBED_CONTIGS].tolist()
        haploid = {one: cohort.read(_middle(cohort, one, 1)).samples.ploidy == 1 for one in largest}
        always = np.all(list(haploid.values()), axis=0)
        for contig, calls in haploid.items():
            if (calls != always).any():
                found.setdefault(contig, 0 if calls.all() else MALE)
    return found


def sexes(cohort: Cohort, chromosomes: dict[int, int]) -> np.ndarray:
    """Per sample MALE, FEMALE, or 0 where the calls do not tell."""
    votes = np.zeros(cohort.sample_count, int)
    for contig in filter(chromosomes.get, chromosomes if cohort.ploidy == 2 else ()):
        block = cohort.read(_middle(cohort, contig, READ_VARIANTS))
        expected, observed = heterozygote_counts(block.dosage)
        is_haploid, is_told = block.samples.ploidy == 1, expected >= FEWEST_HETEROZYGOTES
        single = is_haploid | (is_told & (observed < ONE_COPY * expected) & (not is_haploid.any()))
        double = ~single & is_told & (observed > TWO_COPIES * expected)
        votes += chromosomes[contig] * (single.astype(int) - double)
    return np.sign(votes)


def mend_columns(parents: np.ndarray, sex: np.ndarray) -> np.ndarray:
    """Swap sire and dam where their sex says so, and in the rows that it says nothing of if it does in most others."""
    sex = np.append(sex, np.zeros(len(parents) - len(sex) + 1, int))[parents]
    fit = sex[:, 0] - sex[:, 1]
    swapped = (fit < 0) | ((fit == 0) & (np.sign(fit).sum() < 0))
    return np.where(swapped[:, None], parents[:, ::-1], parents)


def assign_columns(parents: np.ndarray, given: np.ndarray, sex: np.ndarray) -> np.ndarray:
    """Order the rows with no given parent: by sex, by the column that a parent is given in, or by its mates."""
    size = len(parents) + 1
    as_sire, as_dam = (np.bincount(column % size, minlength=size) for column in given.T)
    role = np.sign(as_sire - as_dam)
    role[: len(sex)], role[UNKNOWN] = np.where(sex, sex, role[: len(sex)]), 0
    mates: dict[int, list[int]] = defaultdict(list)
    for sire, dam in np.unique(parents[(parents != UNKNOWN).all(axis=1)], axis=0).tolist():
        mates[sire].append(dam)
        mates[dam].append(sire)
    offspring = np.bincount(parents.ravel() % size, minlength=size)[:-1]
    for first in sorted(np.flatnonzero(offspring).tolist(), key=lambda one: (not role[one], -offspring[one])):
        role[first] = role[first] or MALE  # sires have the larger families
        reached = [first]
        for one in reached:
            for mate in mates.pop(one, ()):
                role[mate] = role[mate] or -role[one]
                reached.append(mate)
    swapped = (given == UNKNOWN).all(axis=1) & (role[parents[:, 0]] < role[parents[:, 1]])
    return np.where(swapped[:, None], parents[:, ::-1], parents)


def _middle(cohort: Cohort, contig: int, most: int) -> Span:
    first, last = np.searchsorted(cohort.source.variant_contig, [contig, contig + 1]).tolist()
    start = max(first, (first + last - most) // 2)
    return Span(start, min(last, start + most), first, last, Layout.CHROMOSOME)
