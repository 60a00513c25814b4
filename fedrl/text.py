"""The words and number formats for results and metrics. A new metric needs only a row here."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that they cannot drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"


def count(value: int) -> str:
    return f"{value:,}"


def percent(share: float) -> str:
    """Rounded down, so that only the whole is 100%."""
    if share < 0:
        return "less than 0%"
    tenths = share * 1000 + 1e-6
    return f"{math.floor(tenths) / 10:.1f}%" if math.isfinite(tenths) else str(share)


def short_key(key: str) -> str:
    return key.removeprefix("algorithm.").removeprefix("env.args.")


def setting(value: Any) -> str:
    return (
        value if isinstance(value, str) else f"{value:.4g}" if isinstance(value, float) else json.dumps(value)
    )


def score_text(score: float | None, deviation: float | None, sign: str = "+-") -> str:
    if score is None:
        return "none"
    return number(score) + ("" if deviation is None else f" {sign} {number(float(f'{deviation:.2g}'))}")


def objective_of(search: Mapping[str, Any]) -> str:
    forms = {"final": "final {}", "area": "mean {} over training", "steps": "steps to the threshold of {}"}
    return forms[search["objective"]].format(search["metric"])


class Figure(NamedTuple):
    label: str
    format: Callable[[Any], str]
    note: str = ""


# Each table is in the order of display. Keys that a run does not report are left out.
SCORES = {
    "score": Figure("best score", number),
    "value": Figure("value", number),
    "value_within_limit": Figure("in time", number, "is the value up to the env's time limit"),
    "greedy_value": Figure("greedy value", number, "if it always takes its likeliest action"),
    "optimal_value": Figure("optimum", number),
    "gap": Figure("gap", number),
    "gap_closed": Figure("gap closed", percent, "of the way from the uniform policy to the optimum"),
    "baseline_gap_closed": Figure("", percent, "of the way from the env's rule of thumb to the optimum"),
    "estimated_value": Figure("estimate", number, "is what the learner takes the optimum to be"),
    "error_bound": Figure("error bound", "{:.2g}".format, "on every state's value"),
    "terminal_states": Figure("terminal", count, "of the states, with no action and a value of 0"),
    "eval_return": Figure("return", number, "on average, in evaluation episodes"),
    "mean_return": Figure("in training", number, "on average, in the last 100 episodes"),
    "success_rate": Figure("success", percent, "of evaluation episodes"),
    "deterministic": Figure(
        "plays", lambda _: "at random", "by its probabilities, which beats playing greedily"
    ),
    "cut_episodes": Figure("cut", "{:,.0f}".format, "of the episodes did not end, and were cut short"),
}
LIVE_SCORES = ("score", "value", "gap", "error_bound", "eval_return", "success_rate")
EFFORT = {
    "rounds": Figure("rounds", count),
    "iterations": Figure("iterations", count),
    "episodes": Figure("episodes", count),
    "env_steps": Figure("env steps", count),
    "updates": Figure("updates", count),
    "exchanges": Figure("exchanges", count),
}
_AGENT_COLUMNS = {
    "weight": Figure("weight", "{:.3g}".format),
    "value": Figure("value", number),
    "value_within_limit": SCORES["value_within_limit"],
    "mean_value": Figure("on all rewards", number),
    "eval_return": Figure("return", number),
    "mean_eval_return": Figure("on all rewards", number),
    "personal_value": Figure("personalised", number),
    "personal_eval_return": Figure("personalised", number),
    "absent_rounds": Figure("absent rounds", count),
    "dropped_rounds": Figure("dropped rounds", count),
}
_SEED_COLUMNS = {
    **{key: SCORES[key] for key in ("value", "value_within_limit", "gap", "eval_return", "success_rate")},
    **{key: EFFORT[key] for key in ("rounds", "episodes", "env_steps")},
}
COLUMNS = {"agent": _AGENT_COLUMNS, "seed": _SEED_COLUMNS}


def scores_of(results: Sequence[Mapping[str, Any]], key: str) -> list[Any]:
    """One score of each run that has it. A run leaves out a `value_within_limit` that is its `value`."""
    if key == "value_within_limit" and any(key in result for result in results):
        results = [{key: result.get("value"), **result} for result in results]
    return [result[key] for result in results if result.get(key) is not None]


def columns_of(kind: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, Figure]:
    """Those that some row has. A count that is 0 throughout is left out, but a score of 0 is a score."""
    return {
        key: figure
        for key, figure in COLUMNS[kind].items()
        if any(row.get(key) if figure.format is count else row.get(key) is not None for row in rows)
    }


def cells_of(kind: str, row: Mapping[str, Any], columns: Mapping[str, Figure]) -> list[str]:
    """An agent's or a seed's name, and then its figures."""
    figures = ("" if row.get(key) is None else figure.format(row[key]) for key, figure in columns.items())
    return [str(row.get("name", row.get(kind))), *figures]


def shown_scores(result: Mapping[str, Any]) -> dict[str, Figure]:
    """Those that the result has, less the ones that go without saying."""
    usual = {"terminal_states": 0, "deterministic": True}
    return {key: figure for key, figure in SCORES.items() if result.get(key) not in (None, usual.get(key))}


def effort_of(result: Mapping[str, Any]) -> str:
    parts = [f"{fig.format(result[key])} {fig.label}" for key, fig in EFFORT.items() if result.get(key)]
    parts += [f"{count:,} {status}" for status, count in result.get("trial_counts", {}).items()]
    parts.append(f"{result.get('search_seconds', result['train_seconds']):,.1f} s")
    if result.get("resumed_from") is not None:
        parts.append(f"resumed from {result['resumed_from']:,}")
    return ", ".join(parts)
