"""Reads a model.toml, and applies it to botocore's model of the service."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import tomllib
from botocore.loaders import Loader

# Shapes, members and operations keep botocore's own notation.
Json = dict[str, Any]

SETTINGS = {"service", "type", "call", "error", "title", "protocols", "xml_namespace", "error_namespace"}
SECTIONS = {"operations", "documents", "direct", "shapes", "errors"}
CONSTRAINTS = {"min", "max", "pattern", "checked_pattern", "enum", "text", "sensitive", "timestampFormat"}
SHAPE_KEYS = CONSTRAINTS | {"type", "member", "key", "value", "locationName", "payload", "refuse_unknown"}
MEMBER_LISTS = {"unsupported", "ignored", "supported", "only", "optional", "required"}
MEMBER_KEYS = {"shape", "location", "locationName", "flattened", "alias", "rust_type"}
ERROR_KEYS = {"code", "status", "message_member"}


class ModelError(Exception):
    """A model.toml does not fit the model, or needs something that the generator lacks."""


@dataclass
class ErrorShape:
    shape: str
    code: str
    status: int
    message_member: str


@dataclass
class Model:
    settings: Json
    metadata: Json
    operations: dict[str, Json]
    unserved: dict[str, Json]
    # This has every shape of the service, where `reached` names those that the served operations use.
    shapes: dict[str, Json]
    reached: list[str]
    errors: list[ErrorShape]


def load(text: str) -> Model:
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ModelError(error) from error
    check_names("the file", "setting", settings, SETTINGS | SECTIONS)
    for name in ("service",) if "documents" in settings else ("service", "type", "operations"):
        if name not in settings:
            raise ModelError(f"{name} is missing")
    settings.setdefault("operations", [])
    # Models in the user's home folder must not change the output.
    loader = Loader(extra_search_paths=[Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    source: Json = loader.load_service_model(settings["service"], "service-2")
    check_names(settings["service"], "operation", settings["operations"], source["operations"])
    check_names("operations", "operation", settings.get("direct", []), settings["operations"])
    operations = {name: source["operations"][name] for name in sorted(settings["operations"])}
    shapes: dict[str, Json] = source["shapes"]

    overrides: dict[str, Json] = settings.get("shapes", {})
    for name, override in overrides.items():
        override_shape(shapes, name, override)
    # A member's own constraints start from those of its shape, so every shape is overridden first.
    for name, override in overrides.items():
        override_members(shapes, name, override)
    reached = reach(shapes, [*roots(operations.values()), *settings.get("documents", [])])
    copied = {shapes[name].get("copy_of") for name in reached}
    for name in overrides.keys() - reached - copied:
        raise ModelError(f"no served operation uses the shape {name}")

    unserved = {name: operation for name, operation in source["operations"].items() if name not in operations}
    errors = list(error_shapes(shapes, operations, settings.get("errors", {})))
    return Model(settings, source["metadata"], operations, unserved, shapes, sorted(reached), errors)


def check_names(owner: str, noun: str, given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise ModelError(f"{owner} has no {noun} {', '.join(unknown)}")


def assign(owner: str, target: Json, changes: Json) -> None:
    """Sets each key, or removes it if its new value is false. A change that changes nothing is an error."""
    for key, value in changes.items():
        if value is False and key in target:
            del target[key]
        elif value is False or target.get(key) == value:
            raise ModelError(f"{key} of {owner} is like that in the model already")
        elif key in ("text", "checked_pattern") and not {"enum", "pattern"} & {*target, *changes}:
            raise ModelError(f"{owner} has no enum or pattern for {key} to apply to")
        elif key in ("member", "key", "value"):
            target[key] = {**target.get(key, {}), **value}
        else:
            target[key] = value


def override_shape(shapes: dict[str, Json], name: str, override: Json) -> None:
    check_names(f"shapes.{name}", "setting", override, SHAPE_KEYS | MEMBER_LISTS | {"members"})
    if name not in shapes and "type" not in override:
        raise ModelError(f"the model has no shape {name}. A new shape needs a type")
    shape = shapes.setdefault(name, {})
    assign(name, shape, {key: value for key, value in override.items() if key in SHAPE_KEYS})
    if shape["type"] == "structure":
        shape.setdefault("members", {})
    elif override.keys() & (MEMBER_LISTS | {"members"}):
        raise ModelError(f"{name} is not a structure")


def override_members(shapes: dict[str, Json], name: str, override: Json) -> None:
    shape = shapes[name]
    members: dict[str, Json] = shape.get("members", {})
    for member_name, changes in override.get("members", {}).items():
        owner = f"{name}.{member_name}"
        check_names(owner, "setting", changes, MEMBER_KEYS | CONSTRAINTS)
        if member_name not in members and "shape" not in changes:
            raise ModelError(f"{name} has no member {member_name}. A new member needs a shape")
        member = members.setdefault(member_name, {})
        assign(owner, member, {key: value for key, value in changes.items() if key in MEMBER_KEYS})
        check_names("the model", "shape", [member["shape"]], shapes)
        if constraints := {key: value for key, value in changes.items() if key in CONSTRAINTS}:
            own = {**copy.deepcopy(shapes[member["shape"]]), "copy_of": member["shape"]}
            assign(owner, own, constraints)
            member["shape"] = name + member_name
            if shapes.setdefault(member["shape"], own) is not own:
                raise ModelError(f"the shape of {owner} would have the name of another")

    for key in MEMBER_LISTS:
        check_names(name, "member", override.get(key, []), members)
    required = set(shape.get("required", []))
    check_names(name, "required member", override.get("optional", []), required)
    check_names(name, "optional member", override.get("required", []), members.keys() - required)
    shape["required"] = required.union(override.get("required", [])).difference(override.get("optional", []))

    unsupported, ignored = set(override.get("unsupported", [])), set(override.get("ignored", []))
    if "supported" in override:
        unsupported |= members.keys() - override["supported"] - ignored
    if "only" in override:
        ignored |= members.keys() - override["only"] - unsupported
    shape["unsupported"] = {member: members.pop(member) for member in list(members) if member in unsupported}
    shape["ignored"] = {member: members.pop(member) for member in list(members) if member in ignored}


def roots(operations: Iterable[Json], sides: Iterable[str] = ("input", "output")) -> list[str]:
    return [operation[side]["shape"] for operation in operations for side in sides if side in operation]


def fields(shapes: dict[str, Json], shape: Json) -> dict[str, Json]:
    """Returns the members that a struct has. A streamed body is left to the service."""
    return {
        name: member
        for name, member in shape.get("members", {}).items()
        if not member.get("streaming") and not shapes[member["shape"]].get("streaming")
    }


def reach(shapes: dict[str, Json], names: Iterable[str]) -> set[str]:
    """Returns the named shapes and all that they contain."""
    reached: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        check_names("the model", "shape", [name], shapes)
        if name not in reached:
            reached.add(name)
            shape = shapes[name]
            parts = [shape[part] for part in ("member", "key", "value") if part in shape]
            pending += [member["shape"] for member in [*fields(shapes, shape).values(), *parts]]
    return reached


def error_shapes(shapes: dict[str, Json], operations: dict[str, Json], overrides: Json) -> Iterator[ErrorShape]:
    """Yields the errors of the served operations, and those that model.toml names."""
    listed = {error["shape"] for operation in operations.values() for error in operation.get("errors", [])}
    for name in sorted(listed | overrides.keys()):
        override = overrides.get(name, {})
        check_names(f"errors.{name}", "setting", override, ERROR_KEYS)
        shape = shapes[name] if shapes.get(name, {}).get("exception") else {}
        if not shape and "status" not in override:
            raise ModelError(f"the model has no error {name}. A new error needs a status")
        error = shape.get("error", {})
        yield ErrorShape(
            name,
            override.get("code", error.get("code", name)),
            override.get("status", error.get("httpStatusCode", 500 if shape.get("fault") else 400)),
            override.get("message_member", "Message" if "Message" in shape.get("members", {}) else "message"),
        )
