"""Services with an `image`, on a real engine. The image holds one static program, so nothing is pulled."""

import secrets
import signal
import subprocess
import tarfile

import pytest

from tests.conftest import eventually
from tests.engine import docker, require_engine

SERVER = r"""
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    struct sockaddr_in address = {AF_INET, htons(8080)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (count > 1) return puts(arguments[1]), 3;
    usleep(300000);  /* the engine takes connections meanwhile */
    if (bind(listener, (struct sockaddr *) &address, sizeof address) || listen(listener, 9)) return 1;
    for (;;) {
        char request[999] = "";
        int client = accept(listener, NULL, NULL);
        if (read(client, request, sizeof request - 1) > 0 && strstr(request, "/die")) return 4;
        dprintf(client, "HTTP/1.0 %d OK\r\n\r\n%s %s", strstr(request, "/no") ? 404 : 200,
                getenv("WORD"), getenv("PATH"));
        close(client);
    }
}
"""
GET = """import http.client, os, sys
api = http.client.HTTPConnection(os.environ["PGRIG_SERVICE_API"])
api.request("GET", sys.argv[1])
print(api.getresponse().read().decode())
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    require_engine()
    folder = tmp_path_factory.mktemp("image")
    (folder / "server.c").write_text(SERVER)
    if subprocess.run("cc -static -o server server.c", shell=True, cwd=folder).returncode:
        pytest.skip("there is no C compiler that links statically")
    with tarfile.open(folder / "root.tar", "w") as archive:
        archive.add(folder / "server", "server")
    changes = ['--change=ENTRYPOINT ["/server"]', f"--change=LABEL test={secrets.token_hex()}"]
    yield (made := docker("import", *changes, folder / "root.tar"))
    docker("rmi", made)


@pytest.fixture
def served(project, image):
    """`served(test, keys)` is a project whose one test is that command. It must leave no container."""

    def make(test, keys='ready.http = "/"'):
        config = f'commands.it.run = "{test}"\n[services.api]\nimage = "{image}"\nport = 8080\n{keys}'
        return project({"get.py": GET, "pgrig.toml": config})

    yield make
    eventually(lambda: not containers(image))


def containers(image):
    return docker("ps", "--all", "--quiet", f"--filter=ancestor={image}").split()


def test_tests_wait_for_the_container_and_it_goes_with_them(served, image):
    keys = 'ready.http = "/"\nenv = { WORD = "two\\nwords", PATH = "/inside", DOCKER_CONTEXT = "its own" }'
    served("python get.py / | paste -s -d+ | grep -x 'two+words /inside'", keys).run("test").expect(
        0, "1 passed"
    )
    assert not containers(image)


@pytest.mark.parametrize(
    ("test", "keys", "message"),
    [
        (
            "true",
            'ready.http = "/"\nargs = ["last words"]',
            "before it was ready: exit status 3\n  last words",
        ),
        ("true", 'ready.http = "/no"\ntimeout = 2', "was not ready within 2 s"),
        ("python get.py /die; true", 'ready.http = "/"', "stopped while the tests ran: exit status 4"),
    ],
)
def test_a_container_that_fails_is_an_error(served, test, keys, message):
    served(test, keys).run("test").expect(2, message)


@pytest.mark.parametrize("when", ["created", "in use"])
def test_a_killed_run_leaves_no_container(served, image, when):
    it = served("touch begun; sleep 60")
    with it.start("test") as child:
        eventually((it.root / "begun").exists if when == "in use" else lambda: containers(image))
        child.send_signal(signal.SIGKILL)
    eventually(lambda: not containers(image))


def test_a_local_image_that_is_missing_is_an_error(project):
    require_engine()
    service = f'image = "sha256:{"0" * 64}"\nport = 80\nready.http = "/"'
    it = project({"pgrig.toml": f'commands.it.run = "true"\n[services.api]\n{service}'})
    it.run("test").expect(2, "service api", "No such image")
