import signal
import socket

import pytest

from tests.conftest import eventually

API = """
import os, psycopg
from http.server import BaseHTTPRequestHandler, HTTPServer

class Doubler(BaseHTTPRequestHandler):
    def do_GET(self):
        with psycopg.connect(os.environ["DATABASE_URL"]) as database:
            [answer] = database.execute("select double_it(%s::int)", [self.path[1:]]).fetchone()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(answer).encode())

open("port", "w").write(os.environ["PORT"])
HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Doubler).serve_forever()
"""
CLIENT = """
import http.client, os
api = http.client.HTTPConnection(os.environ["PGRIG_SERVICE_MY_API"])
api.request("GET", "/21")
print(api.getresponse().read().decode())
"""
SERVICE = '[services.my-api]\ncommand = "python api.py"\ndatabase = true\nready.http = "/0"\n'
PASSES = "select tap.plan(1);\nselect tap.pass('fine');\n"
IMAGE = f"registry.invalid/api@sha256:{'a' * 64}"


def is_listening(repository):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int((repository.root / "port").read_text()))) == 0


def test_cases_reach_an_http_service_in_front_of_the_database(project):
    spec = "\\set answer `python3 client.py`\nselect tap.plan(1);\nselect tap.is(:answer, 42, 'by HTTP');\n"
    config = f'commands.client.run = "python client.py | grep -x 42"\n{SERVICE}'
    repository = project({"api.py": API, "client.py": CLIENT, "spec/a.sql": spec, "pgrig.toml": config})
    repository.run("test", "--report", "out").expect(0, "2 passed")
    assert "GET /21" in (repository.root / "out/service-my-api.log").read_text()
    assert not is_listening(repository)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_service_does_not_outlive_the_run(project, ending):
    config = f'commands.slow.run = "touch begun; sleep 60"\n{SERVICE}'
    repository = project({"api.py": API, "pgrig.toml": config})
    with repository.start("test") as child:
        eventually((repository.root / "begun").exists)
        assert is_listening(repository)
        child.send_signal(ending)
    eventually(lambda: not is_listening(repository))


@pytest.mark.parametrize(
    ("service", "message"),
    [
        (
            'command = "echo my last words; exit 3"',
            "stopped before it was ready: exit status 3\n  my last words",
        ),
        ('command = "sleep 60"\ntimeout = 0.3', "was not ready within 0.3 s"),
        (
            'command = ["python", "-m", "http.server", "-b", "${HOST}", "${PORT}"]\n'
            'ready.http = "/no"\ntimeout = 3',
            "GET /no answered 404",
        ),
        (
            'command = "until [ -e begun ]; do sleep 0.01; done"\nready.command = "true"',
            "stopped while the tests ran: exit status 0",
        ),
        ('image = "nginx:1.27"\nport = 80', "pin 'nginx:1.27' by digest"),
        (f'image = "{IMAGE}"\nport = 80', "needs `ready`"),
        ("timeout = 1", "either `command` or `image`"),
    ],
)
def test_a_service_that_fails_is_an_error(project, service, message):
    config = f'commands.test.run = "touch begun; sleep 0.3"\n[services.api]\n{service}'
    project({"pgrig.toml": config}).run("test").expect(2, message)


def test_a_service_starts_only_for_its_tests(project):
    config = '[services.api]\ncommand = "exit 1"\ntests = ["http"]'
    repository = project({"spec/plain.sql": PASSES, "spec/http.sql": PASSES, "pgrig.toml": config})
    repository.run("test", "plain").expect(0)
    repository.run("test").expect(2, "service api stopped")
