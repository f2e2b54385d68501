import pytest


@pytest.fixture
def on_disk(path, home):
    """Every byte of the journal at `path`, of the files beside it and of the home folder."""

    def read():
        files = [*path.parent.glob(f"{path.name}*"), *home.rglob("*")]
        return b"".join(file.read_bytes() for file in files if file.is_file()).lower()

    return read
