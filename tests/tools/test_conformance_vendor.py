import io
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from pgrig.errors import PgrigError
from tools.conformance.vendor import Pin, digest, vendor

FILES = {"LICENSE": b"terms", "tests/a/1.json": b"{}"}
PIN = Pin("suite", "owner/suite", "a" * 40, digest(FILES), ("LICENSE", "tests/*/*.json"))
OTHERS = {"src/LICENSE": b"", "tests/a/b/2.json": b"", "README.md": b""}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(tmp_path):
    for name, content in (FILES | OTHERS).items():
        path = tmp_path / "my data" / "suite" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "my data"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "vendor"


@pytest.fixture
def archive(tmp_path):
    path = tmp_path / "site/owner/suite/tar.gz" / PIN.commit
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w:gz") as tar:
        for name, content in (FILES | OTHERS).items():
            member = tarfile.TarInfo(f"suite-{PIN.commit}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


@pytest.fixture
def site(tmp_path, archive, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_takes_only_the_pinned_files_from_a_folder(source, target):
    vendor(source, target, [PIN])
    assert contents(target / "suite") == FILES


def test_downloads_the_same_files_once(site, archive, target):
    vendor(None, target, [PIN], site)
    archive.unlink()
    vendor(None, target, [PIN], site)
    assert contents(target / "suite") == FILES


@pytest.mark.parametrize("revision", ["v1.18.1", "main", "a" * 12, "a" * 40 + "\n"])
def test_refuses_anything_but_a_full_commit(revision):
    with pytest.raises(PgrigError, match="not a full commit hash"):
        replace(PIN, commit=revision)


@pytest.mark.parametrize("changed", ["tests/a/1.json", "tests/a/extra.json"])
def test_refuses_other_data_and_keeps_what_it_had(source, target, changed):
    vendor(source, target, [PIN])
    (source / "suite" / changed).write_text("[]")
    with pytest.raises(PgrigError, match="SHA-256"):
        vendor(source, target, [PIN])
    assert contents(target / "suite") == FILES


def test_refuses_a_download_with_the_wrong_digest(site, target):
    with pytest.raises(PgrigError, match="SHA-256"):
        vendor(None, target, [replace(PIN, sha256="0" * 64)], site)
    assert contents(target) == {}


@pytest.mark.parametrize("kept", [0, 60])
def test_reports_a_broken_download(site, archive, target, kept):
    archive.write_bytes(archive.read_bytes()[:kept])
    with pytest.raises(PgrigError):
        vendor(None, target, [PIN], site)


def test_reports_missing_data(site, archive, source, target):
    archive.unlink()
    shutil.rmtree(source)
    with pytest.raises(PgrigError, match="404"):
        vendor(None, target, [PIN], site)
    with pytest.raises(PgrigError, match="none of the files"):
        vendor(source, target, [PIN])


def test_repairs_an_edited_copy(source, target):
    vendor(source, target, [PIN])
    (target / "suite/tests/a/stray.json").write_text("")
    vendor(source, target, [PIN])
    assert contents(target / "suite") == FILES
