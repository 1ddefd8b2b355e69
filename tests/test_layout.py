import ast
import graphlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import clutterlib

PACKAGE = Path(clutterlib.__file__).parent
# A folder may import those before it.
FOLDERS = [
    "storage",
    "sensors",
    "readers",
    "simulate",
    "features",
    "detectors",
    "tracking",
    "scanning",
    "training",
    "evaluation",
    "report",
    "pipelines",
    "api",
    "service",
    "cli",
]
ON_RAY = {"pipelines", "service"}


def imports_of(file):
    """Outside packages by their top name, and our own modules by the name under `clutterlib`."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + name.name).removeprefix("clutterlib.").split(".")[0] for name in node.names)


def test_every_folder_has_a_rule():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(FOLDERS)


@pytest.mark.parametrize("layer", FOLDERS)
def test_imports_point_one_way(layer):
    later = set(FOLDERS[FOLDERS.index(layer) + 1 :])
    forbidden = later | {"pickle"} | (set() if layer in ON_RAY else {"ray"})
    for file in (PACKAGE / layer).rglob("*.py"):
        assert not set(imports_of(file)) & forbidden, file


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    files = {".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file for file in PACKAGE.rglob("*.py")}
    graph = {}
    for module, file in files.items():
        imports = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        named = {name for node in imports for name in (node.module, *(f"{node.module}.{n.name}" for n in node.names))}
        graph[module] = named & files.keys()
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(files)


def test_shared_modules_import_no_layer():
    for file in PACKAGE.glob("[a-z]*.py"):
        assert not set(imports_of(file)) & {*FOLDERS, "ray"}, file


def files_that_name(pattern):
    """The files with an import or a dotted name that matches."""

    def names(node):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            return [prefix + name.name for name in node.names]
        return [ast.unparse(node)] if isinstance(node, ast.Attribute) else []

    return {
        str(file.relative_to(PACKAGE))
        for file in PACKAGE.rglob("*.py")
        if any(re.match(pattern, name) for node in ast.walk(ast.parse(file.read_text())) for name in names(node))
    }


def test_one_file_uses_rays_private_api():
    assert files_that_name(r"ray(\.\w+)*\.(_[a-z]|internal_|core\.generated)") == {"pipelines/ray_internals.py"}


def test_the_product_has_no_mock_and_no_ray_queue():
    assert not files_that_name(r"(unittest|mock)\b")
    assert not files_that_name(r"ray\.util\.queue")


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_features_and_networks_need_only_torch_and_numpy():
    loaded = loaded_by(
        "import clutterlib.detectors.network, clutterlib.detectors.networks.repvgg, clutterlib.features.scalogram"
    )
    assert not loaded & {"ray", "scipy", "pyarrow", "pydantic", "netCDF4"}


def test_the_library_scans_without_ray(scene_file):
    assert "ray" not in loaded_by(f"import clutterlib as c; c.scan(c.open({str(scene_file)!r}), pol='HH')")


def test_info_loads_neither_ray_nor_torch(scene_file):
    code = f"from clutterlib.cli.commands import app; app(['info', {str(scene_file)!r}], standalone_mode=False)"
    assert not loaded_by(code) & {"ray", "torch"}


def test_the_format_and_detector_of_the_architecture_page_work_as_one_file_each(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "clutterlib")
    page = (PACKAGE.parent / "docs/architecture.md").read_text()
    for name, code in re.findall(r"Save this as\s`(.+?)`.*?```python\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
    (tmp_path / "a.acme").write_bytes(b"ACME" + bytes(range(256)) * 4)
    code = """
import clutterlib, clutterlib.plugins
print(clutterlib.open("a.acme", prf=1000).cells, clutterlib.plugins.DetectorChoice(name="steadiness").create())
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "16 Steadiness()\n"


def test_a_scorer_outside_ray_starts_none():
    assert "ray" in loaded_by("import clutterlib, ray; ray.init = sys.exit; clutterlib.Scorer()")
