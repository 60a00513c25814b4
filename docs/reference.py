"""Prints reference.md from the job file's schema: `make docs`."""

import json
from typing import Any

from fedrl.job.json_schema import full_schema

SCHEMA = full_schema()
SECTIONS = SCHEMA["$defs"]
PLACES = {
    "EnvSection": "`env`",
    "AgentSpec": "An entry of `agents`",
    "Reward": "An agent's `reward`",
    "Epsilon": "DQN's `epsilon`",
    "Aggregation": "`aggregation`",
    "Resources": "`resources`",
    "Evaluation": "`evaluation`",
    "Checkpoint": "`checkpoint`",
    "Stop": "`stop`",
    "Dimension": "An entry of `search`",
    "Tune": "`tune`",
}
WORDS = {"array": "list", "object": "section", "string": "text"}
BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def values(field: dict[str, Any]) -> str:
    if options := field.get("anyOf"):
        return ", or ".join(values(option) for option in options if option.get("type") != "null")
    if "const" in field or "enum" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum", [field.get("const")]))
    bounds = [f"{sign} {field[key]:g}" for key, sign in BOUNDS.items() if key in field]
    kind = field.get("type", "object")
    return f"{WORDS.get(kind, kind)} {', '.join(bounds)}".strip()


def table(title: str, section: dict[str, Any]) -> str:
    lines = [f"## {title}", "", "| Key | Values | Default | Meaning |", "|---|---|---|---|"]
    for key, field in section["properties"].items():
        default = field.get("default")
        shown = (
            ""
            if default is None or isinstance(default, dict) or key == "name"
            else f"`{json.dumps(default)}`"
        )
        meaning = " ".join(field.get("description", "").split()).replace("|", "\\|")
        shown = "required" if key in section.get("required", ()) else shown
        lines.append(f"| `{key}` | {values(field)} | {shown} | {meaning} |")
    return "\n".join(lines)


def reference() -> str:
    tables = [table("The job", SCHEMA), *(table(title, SECTIONS[name]) for name, title in PLACES.items())]
    for section in SCHEMA["properties"]["algorithm"]["anyOf"]:
        name = section["properties"]["name"]
        tables.append(
            table(f"`algorithm` for {values(name) if 'enum' in name else 'any `module:Class`'}", section)
        )
    opening = "Generated from the schema by `make docs`. [Jobs](jobs.md) says how a file is read."
    return "\n\n".join(["# Job-file reference", opening, *tables]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
