"""A private server that takes passwords and TLS on loopback, as a real one does."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from pgrig import process
from pgrig.postgres import cluster as clusters
from pgrig.postgres.database import Database
from pgrig.postgres.installation import locate_postgres
from pgrig.scratch import give_to_server


def certify(folder, name, authority=None):
    signing = ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"] if authority else []
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}", *signing),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", f"{name}.key", "-out", f"{name}.crt"),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )


class Listening:
    password = "c4n@ry/Tw33t'9f1"

    def __init__(self, cluster):
        self.cluster, self.folder = cluster, cluster.data
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        cluster.init({"ssl": "on"})
        for name, authority in (("trusted", None), ("stranger", None), ("server", "trusted")):
            certify(self.folder, name, authority)
        give_to_server(self.folder / "server.key")
        (self.folder / "pg_hba.conf").write_text(
            "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()
        self.sql("create role boss login superuser password '{}'".format(self.password.replace("'", "''")))

    def start(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(clusters, "_FIXED", ("listen_addresses=127.0.0.1", f"port={self.port}"))
            self.cluster.start()

    def connect(self, dbname="postgres", **options):
        return Database.of(self.cluster, dbname).connect(port=self.port, **options)

    def sql(self, text, dbname="postgres"):
        with self.connect(dbname) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    def url(self, dbname="postgres", port=None, password=None, **options):
        query = "&".join(f"{name}={quote(str(value))}" for name, value in options.items())
        login = f"boss:{quote(password or self.password, safe='')}"
        return f"postgresql://{login}@127.0.0.1:{port or self.port}/{dbname}{'?' * bool(query)}{query}"


@pytest.fixture(scope="session")
def listening():
    @contextmanager
    def start(major=None):
        with clusters.Cluster(locate_postgres(major)) as cluster:
            yield Listening(cluster)

    return start


@pytest.fixture(scope="module")
def server(listening):
    with listening() as running:
        yield running


@pytest.fixture(autouse=True)
def no_ambient_server(monkeypatch):
    for name in [*filter(process.is_libpq_variable, os.environ), "DATABASE_URL"]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def contract(project):
    """`contract(verify, **more)` writes a repository whose contract.json checks $DATABASE_URL."""

    def make(verify, **more):
        text = json.dumps({"database": {"urlEnv": "DATABASE_URL"}, "verify": verify, **more}, indent=1)
        return project({"contract.json": text})

    return make
