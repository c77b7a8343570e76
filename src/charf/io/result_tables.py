"""Result tables as text. A name in them is never read as a number, a missing value or a spreadsheet formula."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from charf import __version__
from charf.errors import CharfError, check_format
from charf.files import published

if TYPE_CHECKING:
    import pandas as pd

    from charf.io.store import Store

FORMAT_VERSION = 1
NAME_COLUMNS = (
    "sample",
    "contig",
    "id",
    "better_contig",
    "observed",
    "likely",
    "parent",
    "likelier_parent",
    "duplicate_of",
)
FORMULA_START = re.compile(r"\s*[=+\-@']")  # the apostrophe too, so that the guard can be undone


def guarded(name: str) -> str:
    return f"'{name}" if FORMULA_START.match(name) else name


def site_columns(store: Store, variants: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "contig": np.array(store.contigs, object)[store.variant_contig[variants]],
        "position": store.variant_position[variants],
        "id": store.variant_ids(0, store.variant_count)[variants].astype(object),
    }


def panel_facts(store: Store) -> dict[str, Any]:
    return {"samples": len(store.panel.samples), "matching": store.findings.panel}


def write_table(content: Any, path: Path, columns: Sequence[str] | None = None) -> None:
    """`content` is rows or columns, as a DataFrame takes them. `columns` heads a table that may have no row."""
    import pandas as pd

    table = pd.DataFrame(content, columns=columns)
    table = table.assign(
        **{column: list(map(guarded, table[column].tolist())) for column in NAME_COLUMNS if column in table}
    )
    compression: Any = {"method": "gzip", "compresslevel": 1, "mtime": 0} if path.suffix == ".gz" else None
    with published(path) as draft:
        table.to_csv(draft, sep="\t", index=False, float_format="%.6g", na_rep="NA", compression=compression)


def read_table(path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    import pandas as pd

    present = columns or list(pd.read_csv(path, sep="\t", nrows=0))
    names = [column for column in present if column in NAME_COLUMNS]
    absent = {column: ["NA"] for column in present if column not in names}
    table = pd.read_csv(
        path, sep="\t", usecols=columns, dtype=dict.fromkeys(names, str), keep_default_na=False, na_values=absent
    )
    return table.assign(**{column: table[column].str.removeprefix("'") for column in names})


def write_facts(facts: Mapping[str, Any], store: Store, path: Path) -> None:
    origin = {"format_version": FORMAT_VERSION, "version": __version__, "fingerprint": store.fingerprint}
    with published(path) as draft:
        draft.write_text(json.dumps({**origin, **facts}, indent=2) + "\n")


def read_facts(path: Path) -> dict[str, Any]:
    try:
        facts: dict[str, Any] = json.loads(path.read_bytes())
        version, _ = int(facts["format_version"]), facts["fingerprint"]
    except (ValueError, LookupError, TypeError):
        raise CharfError(f"{path} is damaged, or is not a result of charf's; run that stage again") from None
    check_format(version, FORMAT_VERSION, path)
    return facts


def join_rows(leads: Sequence[str], codes: np.ndarray, words: Sequence[str]) -> bytes:
    """One line for each lead, followed by the words that its row of `codes` picks."""
    rows = np.array([word.encode() for word in words])[codes]
    return b"".join(
        b"%s%s\n" % (lead.encode(), row.tobytes().replace(b"\0", b"")) for lead, row in zip(leads, rows, strict=True)
    )
