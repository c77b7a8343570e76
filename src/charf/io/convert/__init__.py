"""Convert a cohort's files to a store."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from charf import __version__
from charf.errors import CharfError
from charf.files import input_files, published
from charf.io import schema
from charf.io.convert.centimorgans import from_input, from_map
from charf.io.convert.encoding import Encoder, readable
from charf.io.convert.merge.combine import combine
from charf.io.convert.merge.panel import PanelLinks, match_panel
from charf.io.convert.staging import Staged, blank_weak_calls, stage
from charf.io.formats.detect import open_source
from charf.io.formats.genetic_map import MapPoints, read_map
from charf.io.formats.pedigree import read_pedigree
from charf.io.formats.source import TextFile
from charf.io.panel.folder import PanelFolder
from charf.io.parentage import Parentage, parentage
from charf.io.store import EVIDENCE, FORMAT_VERSION, HEADER, OWN, OWN_PANEL, RECORDS, Findings, Store
from charf.settings.stages import Conversion

Progress = Callable[[float], None]


def convert(
    sources: Sequence[Path],
    store: Path,
    *,
    progress: Progress = lambda _: None,
    prepare: Callable[[Path], Path] | None = None,
    **options: Any,
) -> Store:
    """Convert one file, a file per chromosome, or batches of samples. `progress` is told the share that is done.

    `prepare` makes a panel's folder at a path, where the settings name genotype files in its place.
    """
    paths, store = [Path(source) for source in sources], Path(store)
    if not paths:
        raise CharfError("no input file was given")
    if store.exists() and not (store.is_dir() and ((store / HEADER).exists() or not any(store.iterdir()))):
        raise CharfError(f"{store} exists and is not a store of charf's, so it will not be replaced")
    settings = Conversion(**options)
    points = read_map(settings.map) if settings.map else {}
    if settings.pedigree:
        TextFile(settings.pedigree)  # a mistyped name is reported before any work is done
    with published(store) as draft:
        scratch = draft / "scratch"
        scratch.mkdir(parents=True)
        staged, findings, batch = _stage_all(paths, scratch, settings, _between(progress, 0, 0.5))
        samples = staged.header.samples
        given = read_pedigree(settings.pedigree, set(samples)) if settings.pedigree else None
        descent, links = parentage(samples, staged.header.fam_rows(), given), None
        if settings.panel:
            panel = PanelFolder(prepare(draft / OWN_PANEL) if prepare else settings.panel[0])
            staged, links = match_panel(staged, panel, ", ".join(map(str, paths)), scratch, findings, settings)
            place = panel.path.resolve()
            places = [OWN_PANEL] if prepare else [os.path.relpath(place, store.resolve()), str(place)]
            links.facts.update(fingerprint=panel.fingerprint, paths=places, contigs=staged.contigs)
        rest = _between(progress, 0.5, 1)
        fingerprint = _write(draft, staged, findings, batch, settings, paths, points, descent, links, rest)
        shutil.rmtree(scratch)
    converted = Store(store)
    if converted.fingerprint != fingerprint:
        raise CharfError(f"{store} was replaced by another run with other input; give each run a folder of its own")
    return converted


def _between(progress: Progress, start: float, stop: float) -> Progress:
    return lambda done: progress(start + done * (stop - start))


def _stage_all(
    paths: list[Path], scratch: Path, settings: Conversion, progress: Progress
) -> tuple[Staged, Findings, np.ndarray]:
    """The cohort, what was noticed in it, and its samples numbered by the set of files that they are in."""
    sources = [open_source(path) for path in paths]  # a mistyped name is reported before any work is done
    files = []
    for index, source in enumerate(sources):
        share = _between(progress, index / len(paths), (index + 1) / len(paths))
        files.append(stage(source, scratch / str(index), share, settings))
    if not any(file.spans for file in files):
        raise CharfError(f"{', '.join(map(str, paths))}: there are no records, so no genotypes")
    findings = Findings(without_reads=sum(file.guessed for file in files))
    is_ready = len(files) == 1 and files[0].is_sorted()
    staged = files[0] if is_ready else combine(files, paths, scratch, findings, settings)
    findings.weak += blank_weak_calls(staged, settings)
    findings.half_calls = sum(span.half_calls for span in staged.spans)
    findings.monoallelic = int(staged.gather("monoallelic").sum())

    files_of: dict[str, tuple[int, ...]] = {}
    for index, file in enumerate(files):
        files_of |= {sample: (*files_of.get(sample, ()), index) for sample in file.header.samples}
    number = {members: index for index, members in enumerate(dict.fromkeys(files_of.values()), 1)}
    batch = np.array([number[files_of[sample]] for sample in staged.header.samples])
    return staged, findings, batch * (len(number) > 1)


def _write(
    root: Path,
    staged: Staged,
    findings: Findings,
    batch: np.ndarray,
    settings: Conversion,
    paths: list[Path],
    points: dict[str, MapPoints],
    descent: Parentage,
    links: PanelLinks | None,
    progress: Progress,
) -> str:
    """Write the store, and return its fingerprint."""
    header = staged.header.text()
    encoder = Encoder(staged, settings.ploidy)
    group = schema.Group.create(root, {"vcf_zarr_version": "0.4", "source": f"charf {__version__}"})
    encoder.write(group, progress)
    census, sites = encoder.census, (encoder.contig, encoder.position)
    if settings.map:
        centimorgans = from_map(settings.map, points, encoder.contigs, *sites, partial(group.read, schema.VARIANT_ID))
    else:
        own = encoder.own_centimorgans
        centimorgans = from_input(*sites, links.centimorgans if links and not own.any() else own)
    content = [json.dumps([FORMAT_VERSION, settings.model_dump(exclude={"map", "pedigree", "panel"})]).encode(), header]
    content += [span.digest for span in staged.spans]
    if links:
        group.save(schema.PANEL_MARKER, links.marker)
        group.save(schema.IN_PANEL, links.marker.max(axis=1) >= 0)
        content.append(links.facts["fingerprint"].encode())
    if has_map := bool(np.isfinite(centimorgans).any()):
        group.save(schema.CENTIMORGANS, centimorgans)
        content.append(centimorgans.tobytes())
    group.save(schema.PARENTS, descent.parents)
    if descent.ancestors:
        group.save(schema.ANCESTOR_ID, np.array(list(map(readable, descent.ancestors)), object))
    content += [descent.parents.tobytes(), json.dumps(descent.ancestors).encode()]
    fingerprint = hashlib.sha256(b"".join(content)).hexdigest()[:32]
    if census.has_variant_calls_only():
        raise CharfError(
            f"{', '.join(map(str, paths))}: no call is 0/0, as when samples are called one by one and merged."
            " Most gaps are then 0/0, and would be filled with ALT. Call jointly, or merge with `bcftools merge -0`."
        )
    called, partly_carried = census.called_samples()
    findings.failed_samples = [staged.header.samples[sample] for sample in census.failed_samples()]
    findings.odd_alleles = sorted(encoder.odd_alleles)
    batch = np.unique(np.column_stack([[0, *batch], [0, *census.chips()]]), axis=0, return_inverse=True)[1][1:]
    group.save(schema.SAMPLE_BATCH, batch)
    group.save(schema.SAMPLE_CALLED, called)
    if (widths := staged.gather("evidence_widths")).any():
        group.save(schema.EVIDENCE_WIDTHS, widths)
    files = [*(file for path in paths for file in input_files(path)), *settings.files]
    facts = {
        "format_version": FORMAT_VERSION,
        "fingerprint": fingerprint,
        "sources": [str(file.resolve()) for file in files],
        "settings": dict(settings)
        | {name: path and path.name for name, path in (("map", settings.map), ("pedigree", settings.pedigree))}
        | {"panel": [path.name for path in settings.panel]},
        "panel": links.facts if links else {},
        "sample_count": len(staged.header.samples),
        "ploidy_counts": encoder.ploidy_counts,
        "part_bounds": encoder.span_bounds.tolist(),
        "sex_limited": partly_carried,
        "phased": any(span.has_phase for span in staged.spans),
        "evidence": bool(widths.any()),
        "map": has_map,
        "findings": asdict(findings),
    }
    schema.Group.create(root / OWN, facts)
    (root / HEADER).write_bytes(header)
    (root / RECORDS).mkdir()
    for number, span in enumerate(staged.spans):
        span.path.rename(root / RECORDS / str(number))
        if span.evidence_widths.any():
            span.evidence_path.rename(root / EVIDENCE.format(number))
    (root / OWN / fingerprint).touch()
    return fingerprint
