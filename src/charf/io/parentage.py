"""Give a cohort's samples their parents, from a pedigree and from their .fam rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from charf.cohort.pedigree import UNKNOWN, find_loop, linking, renumbered
from charf.errors import CharfError
from charf.io.formats.pedigree import FORMS, PedigreeRows
from charf.progress import log

MOST_GENERATIONS = 3  # of ancestors without genotypes, above a sample
_SPELLING = re.compile(r"^(0_|[0'=\"]+(?=.))|([.,]0|['\"])$")


class Parentage(NamedTuple):
    parents: np.ndarray  # as in `Pedigree`
    ancestors: list[str]  # the names of the individuals after the samples


def parentage(samples: Sequence[str], fam: Mapping[str, str], given: PedigreeRows | None = None) -> Parentage:
    """`fam` has a .fam row for any of the samples. A row of the pedigree wins over it."""
    rows = {name: [*row.split(), *"0000"][:4] for name, row in fam.items()}
    uses = Counter((family, name) for family, name, *_ in rows.values())
    rows = {name: row for name, row in rows.items() if uses[row[0], row[1]] == 1}
    aliases = {f"{rows[name][0]}_{rows[name][1]}": index for index, name in enumerate(samples) if name in rows}
    tables = [PedigreeRows.of_families(enumerate(rows.values(), 1), "The .fam file"), *filter(None, [given])]
    names, parents = list(samples), np.full((len(samples), 2), UNKNOWN)
    for table in tables:
        number = _identify(table, samples, aliases, by_spelling=table is given)
        if table is given and not ((number >= 0) & (number < len(samples))).any():
            raise CharfError(
                f"{table.place} names none of the samples: it has {_some(list(table.number))},"
                f" and the genotypes have {_some(samples)}. {FORMS}."
            )
        earlier = {name: index for index, name in enumerate(names[len(samples) :], len(samples))}
        for index, name in enumerate(table.number):
            if number[index] == UNKNOWN:
                number[index] = earlier.get(name, len(names))
                names += [name] * (name not in earlier)
        misspelt = number < UNKNOWN
        number[misspelt] = number[UNKNOWN - 1 - number[misspelt]]
        has_row = np.flatnonzero(table.line)
        parents = np.vstack([parents, np.full((len(names) - len(parents), 2), UNKNOWN)])
        parents[number[has_row]] = np.append(number, UNKNOWN)[np.reshape(table.parents, (-1, 2))[has_row]]
        while loop := find_loop(parents):
            words = ", a child of ".join(repr(names[one]) for one in [*loop[:8], loop[0]][: 8 + (len(loop) <= 8)])
            words = f"{table.place} has a loop: {words}{', and so on' * (len(loop) > 8)}."
            if table is given:
                raise CharfError(f"{words} No one is their own ancestor: correct one of these rows.")
            log.warning("%s These links are not used.", words)
            parents[loop] = np.where(np.isin(parents[loop], loop), UNKNOWN, parents[loop])
    kept = np.arange(len(names)) < len(samples)
    for _ in range(MOST_GENERATIONS):
        kept[np.setdiff1d(parents[kept], UNKNOWN)] = True
    kept = linking(parents, len(samples), kept)
    kept[np.setdiff1d(parents[: len(samples)], UNKNOWN)] = True  # so that no other is sought in its place
    return Parentage(renumbered(parents, kept), [names[one] for one in np.flatnonzero(kept)[len(samples) :]])


def find_names(names: Sequence[str], samples: Sequence[str]) -> np.ndarray:
    """The index of each among the samples, by its name or else by its spelling, or UNKNOWN."""
    exact = {name: index for index, name in enumerate(samples)}
    spelt = _by_spelling(exact)
    return np.array([exact.get(name, spelt.get(_spelling(name), UNKNOWN)) for name in names])


def _identify(table: PedigreeRows, samples: Sequence[str], aliases: Mapping[str, int], by_spelling: bool) -> np.ndarray:
    """For each of the table's names its sample, or UNKNOWN, or -2 less the number of the name that it misspells."""
    number = np.full(len(table.number), UNKNOWN)
    taken = np.zeros(len(samples), bool)
    exact = {name: index for index, name in enumerate(samples)}
    for known in (exact, aliases) if by_spelling else (aliases,):
        for name, sample in known.items():
            index = table.number.get(name, table.number.get(table.aliases.get(name, "")))
            if index is not None and number[index] == UNKNOWN and not taken[sample]:
                number[index], taken[sample] = sample, True
    has_row = np.array(table.line, bool)
    if not by_spelling or (taken.all() and has_row.all()):
        return number
    sample_of, row_of = (
        _by_spelling(exact),
        _by_spelling({name: index for name, index in table.number.items() if has_row[index]}),
    )
    for spelling, sample in sample_of.items():
        if (index := row_of.get(spelling, UNKNOWN)) != UNKNOWN == number[index] and not (sample < 0 or taken[sample]):
            number[index] = sample
    for name, index in table.number.items():
        if not has_row[index] and number[index] == UNKNOWN:
            row = row_of.get(spelling := _spelling(name))
            number[index] = sample_of.get(spelling, UNKNOWN) if row is None else min(UNKNOWN - 1 - row, UNKNOWN)
    return number


def _by_spelling(numbers: Mapping[str, int]) -> dict[str, int]:
    """UNKNOWN where several names are alike."""
    found: dict[str, int] = {}
    for name, number in numbers.items():
        spelling = _spelling(name)
        found[spelling] = UNKNOWN if spelling in found else number
    return found


def _spelling(name: str) -> str:
    """A name without what spreadsheets, code pages and PLINK change in it."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
        name = re.sub(r"[^\0-\x7f]+", "?", name) if re.search("[a-zA-Z0-9]", name) else name
    half = len(name) // 2
    if name[half : half + 1] == "_" and name[:half] == name[half + 1 :]:
        name = name[:half]
    return _SPELLING.sub("", name).lower().replace(" ", "_")


def _some(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in [*names[:1], *names[1:][-2:]]) or "no names"
