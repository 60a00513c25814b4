"""What every section of a job file, and every algorithm's settings, have in common."""

import re
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, model_validator

if TYPE_CHECKING:
    from fedrl.core.sections import Resources

_EXPONENT_FORM = re.compile(r"[-+]?\d+\.?\d*[eE]\+?\d+")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _read_as_written(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        return {
            key: _as_meant(value, types_in(fields[key].annotation)) if key in fields else value
            for key, value in data.items()
        }


def types_in(annotation: Any) -> list[Any]:
    """Every type that an annotation mentions: `list[int] | None` has list, int and NoneType."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return types_in(arguments[0])
    return [origin or annotation, *(inner for argument in arguments for inner in types_in(argument))]


def _as_meant(value: Any, types: list[Any]) -> Any:
    """Mend the cases where pydantic's coercion differs from what the writer of a job file expects."""
    match value:
        case None if dict in types and type(None) not in types:
            return {}
        case bool() if bool not in types and Any not in types:
            return str(value).lower()  # as text, it cannot pass for the number 1 or 0
        case str() if int in types and str not in types and _EXPONENT_FORM.fullmatch(value):
            return float(value)
        case list():
            return [_as_meant(item, types) for item in value]
    return value


class AlgorithmSettings(Section):
    budget_keys: ClassVar[tuple[str, ...]]
    """The keys that `fedrl resume` may change."""
    mutable_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that may differ when a state is restored, as population-based training needs."""
    federated: ClassVar[bool] = False

    name: str
    gamma: float = Field(default=0.99, ge=0, lt=1)
    """The discount."""

    @property
    def imports(self) -> list[str]:
        """The `module:Name` paths of the user's code that these settings name."""
        return []

    def needs_ray(self, resources: "Resources") -> bool:
        return self.federated and resources.actors != 0

    @property
    def budget(self) -> int | None:
        """The position at which the run ends, if that is known beforehand."""
        budget: int | None = getattr(self, self.budget_keys[0])
        return budget
