import pytest


@pytest.fixture
def versions(project):
    """`versions(old, new)` is a project with those two install scripts, and no upgrade script."""

    def make(old, new, files=None, **options):
        scripts = {"probe.control": "default_version = '2'\n", "probe--1.sql": old, "probe--2.sql": new}
        return project(scripts | (files or {}), **options)

    return make
