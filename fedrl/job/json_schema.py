"""The job file's JSON Schema, for editors. It allows the short forms that the reader does."""

from typing import Any

from fedrl.algorithms.registry import OWN_STRATEGY, SETTINGS, UnimportedSettings
from fedrl.job import presets
from fedrl.job.schema import Job

_SHORT_FORMS = {"Epsilon": {"type": "number"}, "Reward": {"type": "string"}, "Dimension": {"type": "array"}}


def full_schema() -> dict[str, Any]:
    """Pydantic's, with each algorithm's settings in place of their base class."""
    schema, options = Job.model_json_schema(), []
    for settings in dict.fromkeys((SETTINGS | {"": UnimportedSettings}).values()):
        options.append(option := settings.model_json_schema())
        schema["$defs"] |= option.pop("$defs", {})
        names = [name for name in SETTINGS if SETTINGS[name] is settings]
        option["properties"]["name"] = (
            {"enum": names} if names else {"type": "string", "pattern": f"^{OWN_STRATEGY.pattern}$"}
        )
    del schema["$defs"]["AlgorithmSettings"]
    schema["properties"]["algorithm"] = {"anyOf": options}
    return schema


def json_schema() -> dict[str, Any]:
    schema = full_schema()
    sections, algorithm = schema["$defs"], schema["properties"]["algorithm"]
    for name, short in _SHORT_FORMS.items():
        sections[name] = {"anyOf": [sections[name], short]}

    # A job that extends a preset may leave out anything, even the algorithm's name.
    for section in (sections["EnvSection"], *algorithm["anyOf"]):
        section.pop("required", None)
    whole = {
        "required": schema.pop("required"),
        "properties": {"env": {"required": ["id"]}, "algorithm": {"required": ["name"]}},
    }
    schema["properties"]["extends"] = {"enum": presets.names(), "description": "A preset to start from."}
    alternatives = [{"required": ["extends"]}, whole]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "fedrl job",
        "anyOf": alternatives,
    }
