"""Convert a cohort's files to a store."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from charf import __version__
from charf.errors import CharfError
from charf.files import published
from charf.io import store as names
from charf.io.arrays import create_group
from charf.io.formats import input_files, open_source
from charf.io.layout import Layout
from charf.io.staging import Staged, stage
from charf.io.store import Findings, Store
from charf.kernels.vcf_calls import HALF, WEAK, WITHOUT_READS

Progress = Callable[[float], None]


def convert(
    sources: Sequence[Path], store: Path, *, min_depth: int = 0, min_gq: int = 0, progress: Progress | None = None
) -> Store:
    """Convert one file, a file per chromosome, or batches of samples. `progress` is told the share that is done.

    Calls with a depth or genotype quality below the minimum are stored as missing.
    """
    paths, store = [Path(source) for source in sources], Path(store)
    if not paths:
        raise CharfError("no input file was given")
    if store.exists() and _fingerprint_at(store) is None and (not store.is_dir() or any(store.iterdir())):
        raise CharfError(f"{store} exists and is not a store of charf's, so it will not be replaced")
    settings = {"min_depth": min_depth, "min_gq": min_gq}
    report = progress or (lambda _: None)
    fingerprint = None
    try:
        with published(store) as draft:
            scratch = draft / "scratch"
            scratch.mkdir(parents=True)
            staged, findings = _stage_all(paths, scratch, settings, lambda done: report(done / 2))
            fingerprint = _fingerprint(staged, settings)
            if _fingerprint_at(store) == fingerprint:
                raise FileExistsError  # other runs may be reading it
            _write(draft, staged, findings, settings, paths, fingerprint, lambda done: report(0.5 + done / 2))
            shutil.rmtree(scratch)
            if _fingerprint_at(store) == fingerprint:
                raise FileExistsError
    except OSError:
        if fingerprint is None or _fingerprint_at(store) != fingerprint:
            raise
    converted = Store(store)
    if converted.fingerprint != fingerprint:
        raise CharfError(f"{store} was replaced by another run with other input; give each run a folder of its own")
    report(1)
    return converted


def _stage_all(paths: list[Path], scratch: Path, settings: dict[str, int], progress: Progress) -> tuple[Staged, Findings]:
    sources = [open_source(path) for path in paths]
    files = [
        stage(source, scratch / str(index), **settings, progress=lambda done, before=index: progress((before + done) / len(paths)))
        for index, source in enumerate(sources)
    ]
    if not any(file.parts for file in files):
        raise CharfError(f"{', '.join(map(str, paths))}: there are no records, so no genotypes")
    findings = Findings()
    staged = files[0]
    if len(files) > 1 or not staged.is_sorted():
        from charf.io.combine import combine

        staged = combine(files, paths, scratch, settings, findings)
    tally = sum(part.tally for part in staged.parts)
    findings.without_reads, findings.weak, findings.half_calls = (int(tally[kind]) for kind in (WITHOUT_READS, WEAK, HALF))
    return staged, findings


def _write(
    root: Path, staged: Staged, findings: Findings, settings: dict[str, int], paths: list[Path], fingerprint: str, progress: Progress
) -> None:
    layout = Layout(staged, **settings)
    facts = {
        "format_version": names.FORMAT_VERSION,
        "fingerprint": fingerprint,
        "sources": [str(file.resolve()) for path in paths for file in input_files(path)],
        "settings": settings,
        "sample_count": len(staged.header.samples),
        "ploidy_counts": {ploidy: int(counts.sum()) for ploidy, counts in sorted(staged.whole_calls.items())},
        "part_bounds": layout.part_bounds.tolist(),
        "sex_limited": layout.sex_limited,
        "findings": asdict(findings),
    }
    create_group(root, {"vcf_zarr_version": "0.4", "source": f"charf {__version__}"})
    create_group(root / names.OWN, facts)
    layout.write(root, progress)
    (root / names.HEADER).write_bytes(staged.header.text())
    (root / names.RECORDS).mkdir()
    for number, part in enumerate(staged.parts):
        part.path.rename(root / names.RECORDS / str(number))
    (root / names.OWN / fingerprint).touch()


def _fingerprint(staged: Staged, settings: dict[str, int]) -> str:
    digest = hashlib.sha256(json.dumps([names.FORMAT_VERSION, __version__, settings]).encode() + staged.header.text())
    for part in staged.parts:
        digest.update(part.digest)
    return digest.hexdigest()[:32]


def _fingerprint_at(store: Path) -> str | None:
    try:
        return Store(store).fingerprint
    except CharfError:
        return None
