import pytest

from tests.commands.running import run


@pytest.fixture
def paste(tmp_path):
    """Diagnoses text or bytes as one saved file."""

    def paste(content, *flags, name="pasted.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run("diagnose", tmp_path / name, "--format=json", *flags)

    return paste
