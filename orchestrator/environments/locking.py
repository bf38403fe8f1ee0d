"""Resolves a spec into its locks."""

import sys
import tempfile
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from packaging import tags

from orchestrator.environments import locks, specs, stack, tools
from orchestrator.environments.locks import CondaPackage, Lock, Package, Part
from orchestrator.errors import UserError

# Locked too, so that building from source downloads nothing that the lock does not name.
_BUILD_TOOLS = ["setuptools", "wheel"]

P = TypeVar("P", bound=Package)


def lock(folder: Path) -> Lock:
    """Resolves everything at once, then finds which of it a run without a GPU needs."""
    spec = specs.read(folder)
    conda = [f"python={spec.python}", *spec.conda]
    all_conda = _solve_conda(spec, conda + spec.cuda.conda, fixed=[])
    cpu_conda = _solve_conda(spec, conda, fixed=all_conda) if spec.cuda.conda else all_conda
    python = next(package.version for package in all_conda if package.name == "python")

    pip = spec.pip + (spec.from_source + _BUILD_TOOLS if spec.from_source else [])
    all_pip = _solve_pip(spec, python, pip + spec.cuda.pip, {})
    versions = {package.name: package.version for package in all_pip}
    cpu_pip = _solve_pip(spec, python, pip, versions) if spec.cuda.pip else all_pip

    cpu = Part(spec=spec.hash, conda=cpu_conda, pip=cpu_pip)
    cuda = Part(spec=spec.hash, conda=_without(all_conda, cpu.conda), pip=_without(all_pip, cpu.pip))
    resolved = Lock(spec.glibc, cpu, cuda)
    locks.write(folder, resolved)
    return resolved


def resolve_pip(
    requirements: Iterable[str], fixed: Mapping[str, str], options: Sequence[object]
) -> list[dict[str, Any]]:
    """The packages of a pylock file that meets the requirements and keeps the fixed versions."""
    with tempfile.TemporaryDirectory() as folder:
        constraints, pylock = Path(folder, "constraints.txt"), Path(folder, "pylock.toml")
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in fixed.items()))
        arguments = ["compile", "-", "--constraints", constraints, "--output-file", pylock, *options]
        tools.uv_pip("resolve the pip packages", arguments, "\n".join(requirements))
        return tomllib.loads(pylock.read_text(encoding="utf-8")).get("packages", [])


def target_options(python: str, glibc: str) -> list[object]:
    """Has uv choose packages for a Python that is not here to be asked."""
    return [
        "--python",
        sys.executable,
        "--python-version",
        python,
        "--python-platform",
        tools.manylinux(glibc),
    ]


def _without(packages: list[P], unwanted: list[P]) -> list[P]:
    return [package for package in packages if package not in unwanted]


def _solve_conda(spec: specs.Spec, wanted: list[str], fixed: list[CondaPackage]) -> list[CondaPackage]:
    pins = [f"{package.name} =={package.version} {package.build}" for package in fixed]
    found = tools.conda("resolve the conda packages", requirements=wanted, pins=pins, glibc=spec.glibc)
    return [CondaPackage(**package) for package in found]


def _solve_pip(spec: specs.Spec, python: str, wanted: list[str], fixed: dict[str, str]) -> list[Package]:
    if not wanted:
        return []
    options = [*target_options(python, spec.glibc), "--only-binary", ":all:"]
    for text in spec.from_source:
        options += ["--no-binary", specs.requirement(text).name]
    ranks = _tag_ranks(python, spec.glibc)
    return [_locked(entry, ranks) for entry in resolve_pip(wanted, fixed, options)]


def _tag_ranks(python: str, glibc: str) -> dict[tags.Tag, int]:
    version = stack.numbers(python)[:2]
    abi = "cp{}{}".format(*version)
    platforms = [f"manylinux_2_{minor}_x86_64" for minor in range(stack.numbers(glibc)[1], 4, -1)]
    platforms += [f"manylinux{year}_x86_64" for year in (2014, 2010, 1)] + ["linux_x86_64"]
    native = tags.cpython_tags(version, [abi + "m" if version < (3, 8) else abi], platforms)
    return {tag: rank for rank, tag in enumerate([*native, *tags.compatible_tags(version, abi, platforms)])}


def _locked(entry: dict[str, Any], ranks: dict[tags.Tag, int]) -> Package:
    """Names one file, so that every host installs the same bytes."""

    def rank(wheel: dict[str, Any]) -> int:
        return min(ranks.get(tag, len(ranks)) for tag in tags.parse_tag(_tag(wheel)))

    wheel = min(entry.get("wheels", []), key=rank, default=None)
    file = wheel or entry["sdist"]
    if "sha256" not in file.get("hashes", {}):
        raise UserError(f"Your index gives no SHA-256 for {entry['name']}, so it cannot be locked.")
    return Package(
        name=entry["name"],
        version=entry["version"],
        build=_tag(wheel) if wheel else locks.SOURCE,
        sha256=file["hashes"]["sha256"],
        size=file.get("size", 0),
    )


def _tag(wheel: dict[str, Any]) -> str:
    location = wheel.get("name") or wheel.get("path") or unquote(urlsplit(wheel["url"]).path)
    return "-".join(location.removesuffix(".whl").rsplit("-", 3)[1:])
