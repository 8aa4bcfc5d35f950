"""Gathering the settings: a TOML file, overridden by RECONIQ_* variables, overridden by flags."""

import csv
import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, Secret, SecretStr, ValidationError
from pydantic.fields import FieldInfo

from reconiq import logs
from reconiq.errors import Misconfigured
from reconiq.node.settings import Settings
from reconiq.rpc.access import read_secret

log = logs.get_logger(__name__)
PREFIX = "RECONIQ_"
FROM_FILE = "_file"


def _types(annotation: Any) -> list[type]:
    """Every class named in an annotation, such as `list` and `Path` in `list[Path] | None`."""
    inner = [kind for argument in get_args(annotation) for kind in _types(argument)]
    return [kind for kind in (get_origin(annotation) or annotation, *inner) if isinstance(kind, type)]


def _fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        section = next((kind for kind in _types(field.annotation) if issubclass(kind, BaseModel)), None)
        yield from _fields(section, f"{name}.") if section else [(prefix + name, field)]


FIELDS = dict(_fields(Settings))
SECRETS = [key for key, field in FIELDS.items() if {Secret, SecretStr} & set(_types(field.annotation))]
_KEYS = [*FIELDS, *(key + FROM_FILE for key in SECRETS)]


def variable(key: str) -> str:
    return PREFIX + key.replace(".", "_").upper()


def load_settings(
    file: Path | None = None,
    flags: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    """`flags` are keyed like `dicom.port`, and None where not given. Raises `Misconfigured`."""
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    values: dict[str, Any] = {}
    for source in (_from_file(file) if file else {}, _from_environment(environment), given):
        values |= dict(_resolved(key, value) for key, value in source.items())
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:  # its own text would quote secrets
        problems = [
            ".".join(part for part in each["loc"] if isinstance(part, str))
            + f": {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()
        ]
        raise Misconfigured(f"bad setting {'; '.join(problems)}") from None


def _resolved(key: str, value: Any) -> tuple[str, Any]:
    """Read a secret from its file, split a list that was given as text, and take a choice in any case."""
    if key not in FIELDS:
        return key.removesuffix(FROM_FILE), read_secret(Path(value), key).decode(
            "utf-8-sig", "replace"
        ).strip()
    kinds = _types(FIELDS[key].annotation)
    if isinstance(value, bool) and bool not in kinds:  # pydantic would take it for the number 1 or 0
        value = str(value).lower()
    if list in kinds and isinstance(value, str):
        parts = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True), [])
        value = [part.strip() for part in parts if part.strip()]
    if any(issubclass(kind, Enum) for kind in kinds):
        value = [str(each).lower() for each in value] if isinstance(value, list) else str(value).lower()
    return key, value


def _from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    keys = {variable(key): key for key in _KEYS}
    for name in environment:
        if (
            name.startswith(PREFIX)
            and name not in keys
            and (near := difflib.get_close_matches(name, keys, 1, 0.9))
        ):
            log.warning(f"{name} is not a setting and is ignored; did you mean {near[0]}?")
    return {key: environment[name].strip() for name, key in keys.items() if environment.get(name, "").strip()}


def _from_file(file: Path) -> dict[str, Any]:
    from reconiq.reading.text import read_text

    text = read_text(file, "the settings file", 1 << 20).replace("\N{NO-BREAK SPACE}", " ")  # as pasted
    try:
        document = tomllib.loads("\n".join(text.splitlines()))
    except tomllib.TOMLDecodeError as error:
        hint = "text goes in straight quotes, and a path with backslashes in single ones"
        raise Misconfigured(f"the settings file is not TOML: {error}; {hint}") from None
    values = {}
    for written, value in _flattened(document):
        key = written.strip().lower().replace("-", "_").replace(" ", "_")
        if key not in _KEYS:
            namesakes = [each for each in _KEYS if each.rpartition(".")[2] == key.rpartition(".")[2]]
            near = " or ".join(namesakes or difflib.get_close_matches(key, _KEYS, 1))
            raise Misconfigured(f"{written} is not a setting" + (f"; did you mean {near}?" if near else ""))
        if key in values:
            raise Misconfigured(f"{key} is set twice in the settings file")
        is_path = key not in FIELDS or Path in _types(FIELDS[key].annotation)
        values[key] = file.parent / Path(str(value)).expanduser() if is_path and value != "" else value
    return {key: value for key, value in values.items() if value != ""}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        yield from (
            _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )
