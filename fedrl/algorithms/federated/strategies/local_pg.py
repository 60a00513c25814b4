"""Policy gradient with no communication: each agent runs Fast-FedPG's round as a federation of one.

The mean anchor is then its own, so the correction is zero, and a round is H steps y += lr g_i(y).
"""

from typing import Self

from pydantic import model_validator

from fedrl.algorithms.federated.steps import StepSettings
from fedrl.algorithms.federated.strategies.fast_fedpg import FastFedPG


class LocalSettings(StepSettings):
    @model_validator(mode="after")
    def _no_shared_rounds(self) -> Self:
        for key in ("fraction", "timeout", "personalize"):
            if getattr(self, key) != StepSettings.model_fields[key].default:
                raise ValueError(f"local-pg has no shared rounds, so it takes no `{key}`.")
        return self


class LocalPG(FastFedPG):
    Settings = LocalSettings
    shared = False
