"""Compiled kernels on disk, safe to share between nodes and across upgrades.

numba's own cache falls short in two ways. It checks only the file that defines a kernel, so a changed callee or
constant in another file goes unnoticed. And it numbers a kernel's variants in one index, so two nodes with different
CPUs that compile at once can be handed each other's code. Here each variant is named for all that it depends on.
"""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from charf.progress import log

_IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


class KernelCache(FunctionCache):
    """Kept where numba would keep it: in NUMBA_CACHE_DIR, else beside the source, else in the user's cache folder."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        root = source.parents[function.__module__.count(".")]
        flags = sorted(options.get("fastmath", ()))
        identity = _source_digest(source, root), flags, {**options, "fastmath": None}
        self._cache_file: Any = _Variants(self.cache_path, self._impl.filename_base, repr(identity))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Compiled code needs only numba's runtime. numba itself would also start its compiler, which takes longer."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


class _Variants:
    def __init__(self, folder: str, name: str, identity: str) -> None:
        self.folder, self.name, self.identity = folder, name, identity

    def _file(self, key: Any) -> IndexDataCacheFile:
        signature, target, _ = key
        digest = hashlib.sha256(repr((self.identity, str(signature), target, numba.__version__)).encode()).hexdigest()
        return IndexDataCacheFile(self.folder, f"{self.name}.{digest[:20]}", digest)

    def load(self, key: Any) -> Any:
        compiled = self._file(key).load(key)
        if compiled is None:
            announce_compiling()
        return compiled

    def save(self, key: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full home folder must not end a run
            self._file(key).save(key, compiled)


@functools.cache
def announce_compiling() -> None:
    log.info("Compiling kernels for this CPU. It takes up to a minute, and later runs skip it.")


@functools.cache
def _source_digest(source: Path, root: Path) -> str:
    """A digest of a module and of those under `root` that it imports, however indirectly."""
    reached, waiting = {source}, [source]
    while waiting:
        found = _imports(waiting.pop(), root) - reached
        reached |= found
        waiting += found
    return hashlib.sha256("".join(_text(path) for path in sorted(reached)).encode()).hexdigest()


def _imports(source: Path, root: Path) -> set[Path]:
    if source == Path(__file__).with_name("jit.py"):  # only its options reach compiled code
        return set()
    modules = []
    for package, names, module in _IMPORT.findall(_text(source)):
        modules += [package or module, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    own = source.relative_to(root).parts[0]
    stems = [root.joinpath(*module.split(".")) for module in modules if module.partition(".")[0] == own]
    return {path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()}


@functools.cache
def _text(source: Path) -> str:
    return source.read_text(encoding="utf-8")
