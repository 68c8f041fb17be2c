import ast
import inspect
import pkgutil
import re
import subprocess
import sys
from functools import cached_property
from importlib import import_module
from pathlib import Path

import dysarthric as dy

ROOT = Path(dy.__file__).parent
DOCUMENTED = re.findall(
    r"automodule:: (\S+)", (Path(__file__).parents[1] / "docs/api.md").read_text()
)


def public(module):
    """What the API page shows of a module."""
    if hasattr(module, "__all__"):
        return {name: getattr(module, name) for name in module.__all__}
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
    }


def find_paper_modules():
    """Return the modules that the tables of papers name, each with a leading dot."""
    text = (Path(__file__).parents[1] / "docs/papers.md").read_text()
    cells = " ".join(re.findall(r"^\|[^|]*\|([^|]*)", text, re.M))
    return [f".{name}" for name in re.findall(r"`([a-z_]+\.\w+)`", cells)]


def test_the_page_shows_every_module_that_a_package_exports():
    exported = {
        value.__name__
        for package in map(import_module, ["dysarthric", *DOCUMENTED])
        for value in public(package).values()
        if inspect.ismodule(value)
    }
    assert (
        exported - set(DOCUMENTED) - {f"dysarthric{path}" for path in find_paper_modules()} == set()
    )
    assert len(set(DOCUMENTED)) == len(DOCUMENTED)


def test_every_public_function_class_and_method_has_a_docstring():
    bare = []
    for module in map(import_module, DOCUMENTED):
        for name, value in public(module).items():
            if not getattr(value, "__module__", "").startswith("dysarthric") or not callable(value):
                continue
            members = vars(value) if inspect.isclass(value) else {}
            # A dataclass without one is given its signature.
            if not value.__doc__ or value.__doc__.startswith(f"{name}("):
                bare.append(f"{module.__name__}.{name}")
            bare += [
                f"{module.__name__}.{name}.{own}"
                for own, member in members.items()
                if not own.startswith("_")
                and (
                    inspect.isfunction(member)
                    or isinstance(member, property | cached_property | classmethod)
                )
                and not inspect.getdoc(getattr(value, own))
            ]
    assert bare == []


def test_no_lazy_name_is_also_a_submodule():
    """Importing the submodule would put it in the name's place."""
    for stub in ROOT.rglob("__init__.pyi"):
        imports = (line for line in ast.parse(stub.read_text()).body if line.module)
        names = {alias.name for line in imports for alias in line.names}
        assert not names & {each.name for each in pkgutil.iter_modules([stub.parent])}, stub


def test_scoring_loads_no_protocol_and_no_recogniser():
    program = "import sys; from dysarthric.experiments import score, compare, vote\n"
    program += "print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "dysarthric.experiments.voting" in loaded
    assert not {"dysarthric.experiments.outcome", "dysarthric.recognition"} & set(loaded)


def find_documented_paths():
    """Return each dotted path under ``dy`` in the README, the docs and the examples."""
    root = Path(__file__).parents[1]
    pages = [root / "README.md", *root.glob("docs/**/*.md"), *root.glob("examples/*.py")]
    text = "\n".join(page.read_text() for page in pages if page.name != "changelog.md")
    return sorted(set(re.findall(r"(?<![\w/.-])(?:dy|dysarthric)((?:\.[A-Za-z_]\w*)+)", text)))


def is_submodule_exposed(package, name):
    """Whether it is an attribute even if no other module has happened to import it."""
    if hasattr(package, "__getattr__"):
        return name in package.__all__
    source = Path(package.__file__).read_text()
    prefix = re.escape(package.__name__)
    return bool(
        re.search(rf"^from {prefix}(\.{name}\b| import (\([^)]*|.*)\b{name}\b)", source, re.M)
    )


def test_every_documented_path_resolves():
    paths, unresolved = [*find_documented_paths(), *find_paper_modules()], []
    assert {".corpus.transformed", ".models.cyclegan_vc2"} <= set(paths)
    for path in paths:
        value = dy
        for name in path.split(".")[1:]:
            parent, value = value, getattr(value, name, None)
            if value is None or (
                inspect.ismodule(value) and not is_submodule_exposed(parent, name)
            ):
                unresolved.append(f"dy{path}")
                break
    assert not unresolved, " ".join(unresolved)
