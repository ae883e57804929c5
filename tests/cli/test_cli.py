import subprocess
import sys
from typing import get_args

import digitlens
from digitlens import cli, output
from digitlens.cli.read import Format


def test_main_version_option_prints_version(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"digitlens {digitlens.__version__}\n"


def test_main_no_arguments_prints_help(capsys):
    assert cli.main([]) == 0
    assert "Read the numbers in images and PDFs" in capsys.readouterr().out


def test_main_unknown_command_is_usage_error(capsys):
    assert cli.main(["reed"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("digitlens: No such command 'reed'")


def test_help_imports_no_heavy_library():
    script = "import sys; from digitlens.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    assert not {"numpy", "PIL", "rich", "pydantic", "fastapi", "sklearn", "torch"} & set(modules)


def test_read_offers_every_format():
    assert get_args(Format) == get_args(output.Format)


def test_main_internal_error_prints_one_line(tmp_path, capsys):
    def create_broken_reader(model, threads):
        raise TypeError

    assert cli.main(["read", "a.png", "--output-dir", str(tmp_path)], reader_factory=create_broken_reader) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("digitlens: an internal error (TypeError(")
