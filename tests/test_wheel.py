import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_scans_from_any_folder(tmp_path, scene_file):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "clutterlib", source / "clutterlib")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    shutil.rmtree(source)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    assert run(sys.executable, "-c", "import clutterlib; print(clutterlib.__file__)").startswith(str(site))
    assert "Strongest events" in run(site / "bin" / "clutter", "scan", scene_file, "--pol", "HH", "--out", "out")
    assert (tmp_path / "out" / "report.html").stat().st_size > 20_000
