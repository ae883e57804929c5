import ast
import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from support.rendering import render_text

ROOT = Path(__file__).parents[1]


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def normalise_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_imports_point_down_the_layers():
    assert "0 broken" in run_command(Path(sysconfig.get_path("scripts"), "lint-imports"), "--no-cache", cwd=ROOT).stdout


def test_directly_imported_libraries_are_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [items for name, items in project["optional-dependencies"].items() if name != "dev"]
    declared = {normalise_name(item) for items in [project["dependencies"], *extras] for item in items}
    imported = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    libraries, distributions = imported - sys.stdlib_module_names - {"digitlens"}, packages_distributions()
    assert "numpy" in libraries
    assert {name for name in libraries if declared.isdisjoint(map(normalise_name, distributions[name]))} == set()


def test_make_without_supported_python_prints_installation_hint(tmp_path):
    command = ["make", "demo", "PYTHON=false", f"VENV={tmp_path / 'venv'}"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode != 0
    assert "uv python install 3.14" in result.stderr.splitlines()[0]


@pytest.mark.slow
def test_wheel_reads_and_teaches_outside_checkout_without_heavy_imports(tmp_path):
    run_command(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run_command(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel
    )
    render_text("2537").save(tmp_path / "crop.png")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    assert run_command(
        sys.executable, "-c", "import digitlens; print(*digitlens.__path__)", **options
    ).stdout.strip() == str(site / "digitlens")
    result = run_command(
        sys.executable, "-X", "importtime", site / "bin/digitlens", "read", "crop.png", "-fjsonl", **options
    )
    assert [line["text"] for line in json.loads(result.stdout)["lines"]] == ["2537"]
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "sklearn", "scipy", "numba", "matplotlib", "pydantic", "pypdfium2", "rich"}

    (tmp_path / "crop.gt.txt").write_text("2537")
    teaching = run_command(
        sys.executable, site / "bin/digitlens", "teach", "crop.png", "-o", "my.model", "--steps", "2", **options
    )
    assert "leaked" not in teaching.stderr
    taught = run_command(sys.executable, site / "bin/digitlens", "read", "crop.png", "-m", "my.model", **options)
    assert taught.stdout == "2537\n"
