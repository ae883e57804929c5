import pytest

from digitlens import cli, datasets


@pytest.fixture(scope="session")
def digits():
    return datasets.load("digits")


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty directory, and return its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        status = cli.main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command
