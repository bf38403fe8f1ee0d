"""`spec.toml`: what an environment asks for. Its locks say what that came to."""

import hashlib
import re
from pathlib import Path
from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BeforeValidator, Field

from orchestrator.environments import stack, toml_files
from orchestrator.errors import UserError

FILE = "spec.toml"


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()


def requirement(text: str) -> Requirement:
    try:
        parsed = Requirement(text)
    except InvalidRequirement as error:
        raise UserError(f"{text!r} is not a requirement such as 'numpy<2'") from error
    if parsed.url:
        raise UserError(f"{parsed.name} is given by a URL; name a version that your index serves")
    return parsed


def _quoted_version(value: object) -> object:
    # TOML reads an unquoted 3.10 as 3.1.
    if not isinstance(value, str) or not re.fullmatch(r"\d+\.\d+(\.\d+)?", value, re.ASCII):
        raise ValueError('write a version in quotes, such as "3.10" for Python or "2.28" for glibc')
    return value


def _runs_trials(python: str) -> str:
    if stack.numbers(python) < (3, 7):
        raise ValueError("trials need Python 3.7 or later")
    return python


Version = Annotated[str, BeforeValidator(_quoted_version)]
PipRequirement = Annotated[str, AfterValidator(lambda text: str(requirement(text)))]


class Requirements(toml_files.Strict):
    conda: list[str] = Field(default=[])
    pip: list[PipRequirement] = Field(default=[])


class Spec(Requirements):
    python: Annotated[Version, AfterValidator(_runs_trials)]
    summary: str = ""
    glibc: Version = "2.28"  # the oldest that the packages must run on
    from_source: list[PipRequirement] = Field(default=[])  # those that publish no wheel
    cuda: Requirements = Requirements()

    @property
    def hash(self) -> str:
        return digest(self.model_dump_json(exclude={"summary"}, exclude_defaults=True))[:16]


def read(folder: Path) -> Spec:
    return toml_files.read(folder / FILE, Spec)
