"""What the genotypes say of the pedigree: links dropped and found, duplicates, and Mendelian errors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from charf import results
from charf.cohort.markers import Cohort
from charf.cohort.pedigree import UNKNOWN, Pedigree
from charf.cohort.spans import Span
from charf.family.links import Links, find_duplicates
from charf.family.links.given import DOUBLED, SELFED
from charf.genotypes import MISSING
from charf.io.result_tables import write_table
from charf.io.store import Store

ROLES = np.array(["sire", "dam"])


def write_families(store: Store, links: Links, seed: int, folder: Path) -> dict[str, int]:
    """Return the counts."""
    names = np.array([*store.samples, *store.ancestors, ""], object)
    child, side = np.nonzero(links.dropped)
    dropped = {
        "sample": names[child],
        "role": ROLES[side],
        "parent": names[links.given[child, side]],
        "lod_against": links.doubt[child, side] / np.log(10),
        "likelier_parent": names[links.parents[child, side]],
    }
    write_table(dropped, folder / results.DROPPED_LINKS)
    child, side = np.nonzero(links.found)
    found = {"sample": names[child], "role": ROLES[side], "parent": names[links.parents[child, side]]}
    write_table(found, folder / results.FOUND_LINKS)
    later, earlier, compared, discordant = find_duplicates(Cohort(store), seed)
    repeats = {"sample": names[later], "duplicate_of": names[earlier], "compared": compared, "discordant": discordant}
    write_table(repeats, folder / results.DUPLICATES)
    kinds = {"selfed": SELFED, "doubled": DOUBLED}
    masks = {"given": links.given != UNKNOWN, "dropped": links.dropped, "found": links.found}
    masks |= {name: (links.kind == kind) & (links.parents != UNKNOWN).any(axis=1) for name, kind in kinds.items()}
    return {name: int(mask.sum()) for name, mask in masks.items()} | {"duplicates": len(set(later))}


@dataclass(frozen=True)
class Mendel:
    cohort: Cohort
    pedigree: Pedigree
    left_out: list[int]  # contigs

    def errors(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        """Variants x samples: the certain calls that their parents' rule out, and those that they could have."""
        block, count = self.cohort.read(span), self.cohort.sample_count
        dosage, ploidy, parents = block.dosage, block.ploidy, self.pedigree.parents
        half = np.int8(-(-ploidy // 2))
        # The fewest and the most copies in each individual's gamete, and last in a stranger's.
        fewest, most = (np.full((len(dosage), len(parents) + 1), bound, np.int8) for bound in (0, half))
        is_known = np.zeros(most.shape, bool)
        is_known[:, :count] = known = dosage != MISSING
        fewest[:, :count], most[:, :count] = (dosage - half).clip(0), np.where(known, dosage.clip(max=half), half)

        def of_both(values: np.ndarray, individuals: slice) -> np.ndarray:
            return values.take(parents[individuals, 0], axis=1) + values.take(parents[individuals, 1], axis=1)

        samples, others = slice(count), slice(count, len(parents))  # such as the F1 of a cross
        fewest[:, others], most[:, others] = (
            (of_both(fewest, others) - half).clip(0),
            of_both(most, others).clip(max=half),
        )
        is_known[:, others] = of_both(is_known, others)
        checked = known & of_both(is_known, samples) & ~np.isin(block.sites.contig, self.left_out)[:, None]
        wrong = checked & ((dosage < of_both(fewest, samples)) | (dosage > of_both(most, samples)))
        firsts = np.flatnonzero(np.diff(block.sites.variant, prepend=-1))
        return block.any_marker(wrong)[firsts], block.any_marker(checked)[firsts]
