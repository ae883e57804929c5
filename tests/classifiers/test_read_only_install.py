import os
import shutil
import subprocess
import sys
from pathlib import Path

import digitlens

SCRIPT = """
import numpy, digitlens.classifiers, digitlens.features
images = numpy.random.default_rng(0).integers(0, 256, (9, 6, 6), numpy.uint8)
print(digitlens.__file__, digitlens.features.PatchCodes(3).fit_transform(images).shape)
"""


def test_kernels_without_writable_cache_directory_compile_in_memory(tmp_path):
    package = tmp_path / "digitlens"
    shutil.copytree(Path(digitlens.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "weights"))
    # A file where a directory is expected blocks writes for root too, which permission bits do not.
    home = tmp_path / "home"
    for path in (home, package / "classifiers/__pycache__", package / "features/__pycache__"):
        path.touch()
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)
    process = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert process.stdout.strip() == f"{package / '__init__.py'} (9, 12)", process.stderr
