import runpy

import numba
import pytest

SOURCE = """
from dysarthric._utils.jit import compile_kernel

@compile_kernel()
def double(value):
    return 2 * value
"""


@pytest.mark.parametrize("is_writable", [False, True])
def test_kernel_runs_and_is_cached_only_if_a_directory_is_writable(
    monkeypatch, tmp_path, is_writable
):
    (source := tmp_path / "kernel.py").write_text(SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    # A file in place of a directory blocks root too, unlike permissions.
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(source))
    if not is_writable:
        (tmp_path / "__pycache__").touch()
    assert runpy.run_path(str(source))["double"](21) == 42
    assert any(tmp_path.rglob("*.nbi")) is is_writable
