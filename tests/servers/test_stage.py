"""The copy of the server that a stage holds."""

from dataclasses import replace

import pytest

from pgrig.extension.build import Build
from pgrig.extension.stage import PrivateStage
from pgrig.postgres.installation import locate_postgres
from pgrig.scratch import Scratch


@pytest.mark.parametrize("is_from_conda", [False, True])
def test_a_path_is_rewritten_only_in_a_binary_of_condas(tmp_path, is_from_conda):
    folders = {"bindir": "bin", "sharedir": "share", "pkglibdir": "lib", "libdir": "lib"}
    for name in {*folders.values(), "conda-meta" if is_from_conda else "doc"}:
        (tmp_path / name).mkdir()
    installation = replace(locate_postgres(), **{key: tmp_path / name for key, name in folders.items()})

    def binary(prefix):
        paths = (bytes(prefix / name).ljust(400, b"\0") for name in ("share", "lib", "share"))
        return b"code".join(paths) + bytes(tmp_path / "share") + b"\0more code"

    (tmp_path / "bin/postgres").write_bytes(binary(tmp_path))
    (tmp_path / "bin/pg_ctl").touch()
    with Scratch() as scratch:
        stage = PrivateStage(Build("probe", installation, tmp_path, {}), scratch)
        assert (stage.bindir / "postgres").read_bytes() == binary(scratch.path if is_from_conda else tmp_path)
    assert (tmp_path / "bin/postgres").read_bytes() == binary(tmp_path)
