"""The job file's JSON Schema, for editors. It allows the short forms that the reader does."""

from typing import Any

from fedrl.job import presets
from fedrl.job.schema import Job

_SHORT_FORMS = {"Epsilon": {"type": "number"}, "Reward": {"type": "string"}, "Dimension": {"type": "array"}}


def json_schema() -> dict[str, Any]:
    schema = Job.model_json_schema()
    sections, algorithm = schema["$defs"], schema["properties"]["algorithm"]
    for name, short in _SHORT_FORMS.items():
        sections[name] = {"anyOf": [sections[name], short]}

    # A job that extends a preset may leave out anything, even the algorithm's name.
    algorithm.pop("discriminator")
    algorithm["anyOf"] = algorithm.pop("oneOf")
    for name in ("Env", *(option["$ref"].rpartition("/")[2] for option in algorithm["anyOf"])):
        sections[name].pop("required", None)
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
