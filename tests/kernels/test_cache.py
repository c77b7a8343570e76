import importlib
import logging
import sys

import numba
import pytest

from charf.kernels import cache

HEAD = "from charf.kernels.jit import kernel\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A kernel that calls one in another file, which takes a constant from a third."""
    folder = tmp_path / "toy"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "constants.py").write_text("STEP = 1\n")
    (folder / "inner.py").write_text(f"{HEAD}from toy.constants import STEP\n@kernel\ndef step(x): return x + STEP\n")
    (folder / "outer.py").write_text(f"{HEAD}from toy import inner\n@kernel\ndef run(x): return 10 * inner.step(x)\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return folder


def fresh_kernel():
    """As a new process would see it."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    for cached in vars(cache).values():
        if hasattr(cached, "cache_clear"):
            cached.cache_clear()
    return importlib.import_module("toy.outer").run


def test_only_the_first_run_compiles_and_it_says_so_once(package, caplog):
    caplog.set_level(logging.INFO, "charf")
    assert fresh_kernel()(1) == 20
    (package / "unrelated.py").write_text("STEP = 5\n")
    again = fresh_kernel()
    assert again(1) == 20
    assert again.stats.cache_hits and not again.stats.cache_misses
    assert caplog.text.count("Compiling") == 1


def test_a_change_in_an_imported_file_recompiles(package):
    assert fresh_kernel()(1) == 20
    (package / "constants.py").write_text("STEP = 2\n")
    assert fresh_kernel()(1) == 30


def test_each_cpu_has_files_of_its_own(package, monkeypatch):
    first = fresh_kernel()
    first(1)
    before = {path: path.read_bytes() for path in package.rglob("*.nb?")}
    with monkeypatch.context() as patch:
        patch.setattr(type(first.targetctx.codegen()), "magic_tuple", lambda _: ("another", "cpu", ""))
        other = fresh_kernel()
        assert other(1) == 20 and other.stats.cache_misses
    assert before and before == {path: path.read_bytes() for path in before}
    assert len(list(package.rglob("*.nb?"))) == 2 * len(before)


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_works(package, tmp_path, monkeypatch, home_is_writable):
    (package / "__pycache__").touch()  # no folder can be made there, even by root
    home = tmp_path / "home"
    home.mkdir() if home_is_writable else home.touch()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert fresh_kernel()(1) == 20
    assert any(tmp_path.rglob("*.nbc")) == home_is_writable
