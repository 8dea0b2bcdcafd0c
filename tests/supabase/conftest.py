import pytest

from tests.conftest import Repository
from tests.supabase.projects import NOTES


@pytest.fixture
def notes(tmp_path):
    """`notes(files)` writes the project, with those files added."""
    return lambda files=None: Repository(tmp_path / "my app").write(NOTES | (files or {}))
