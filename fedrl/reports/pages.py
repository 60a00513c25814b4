"""The four pages: a run, a set of seeds, a search and a comparison."""

from collections.abc import Sequence

from fedrl.core.trainer import Metrics
from fedrl.job.document import render
from fedrl.masking import masked
from fedrl.reports.effects import effect_charts
from fedrl.reports.groups import Group
from fedrl.reports.learning import group_charts, run_charts
from fedrl.reports.page import Headline, Page, PageSection
from fedrl.reports.picture import picture_of
from fedrl.reports.stored import Stored
from fedrl.reports.tables import difference_table, interval_text, ranking_table, row_table, score_table
from fedrl.text import effort_of, objective_of, score_text, setting, short_key, shown_scores

_OVER_SEEDS = "The interquartile mean over seeds, with a 95% bootstrap interval."
_FEW_SEEDS = 5
_LONGEST_JOB = 20_000
_NOTICES = {
    "running": "This run had not ended when the report was written. The figures are its latest.",
    "interrupted": "This run was interrupted. The figures are its latest. `fedrl resume` goes on with it.",
    "failed": "This run failed.",
}


def own_page(stored: Stored) -> Page:
    build = _search if stored.is_search else _run if stored.runs == [stored] else _seeds
    kind, headlines, sections = build(stored)
    result, job = stored.result, render(masked(stored.job))
    if len(job) > _LONGEST_JOB:
        job = job[:_LONGEST_JOB].rpartition("\n")[0] + "\n# The rest is in job.yaml."
    effort = [effort_of(result)] if "train_seconds" in result else []
    if (reason := result.get("stopped_by", "budget")) != "budget":
        effort.append(f"stopped by: {reason}")
    notice = f"{_NOTICES.get(result['status'], '')} {' '.join(result.get('error', '').split())}".strip()
    title = f"{result['algorithm']} on {result['env']}"
    return Page(kind, title, ", ".join(effort), notice, headlines, [*sections, PageSection("Job", code=job)])


def comparison_page(groups: Sequence[Group]) -> Page:
    runs = [run for group in groups for run in group.all_runs]
    algorithms, envs = (
        ", ".join(dict.fromkeys(run.result[key] for run in runs)) for key in ("algorithm", "env")
    )
    sections = [
        PageSection("Final scores", _seeds_note(groups), table=score_table(groups)),
        PageSection("Learning", charts=group_charts(groups)),
        PageSection("What differs", table=difference_table(groups)),
    ]
    size = f"{len(runs):,} runs in {len(groups):,} group{'s' * (len(groups) > 1)}"
    return Page("comparison", f"{algorithms} on {envs}", size, "", [], sections)


_Parts = tuple[str, list[Headline], list[PageSection]]


def _run(run: Stored) -> _Parts:
    agents = run.result.get("agents", [])
    sections = [
        PageSection("Learning", charts=run_charts(run), picture=picture_of(run.path, run.result)),
        PageSection("Agents", table=row_table("agent", agents)),
    ]
    return f"federation of {len(agents):,}" if agents else "run", _headlines(run.scores), sections


def _seeds(stored: Stored) -> _Parts:
    group = Group(stored.runs)
    rows = stored.result.get("seeds") or [{"name": run.path.name, **run.scores} for run in stored.runs]
    sections = [_learning("Learning", group), PageSection("Seeds", table=row_table("seed", rows))]
    return f"{len(rows):,} seed{'s' * (len(rows) > 1)}", _headlines(group.scores()), sections


def _search(search: Stored) -> _Parts:
    result, headlines = search.result, []
    trials, objective, seeds = result["trials"], objective_of(result), result["seeds_a_trial"]
    if best := result.get("best"):
        values = ", ".join(f"{short_key(key)}={setting(value)}" for key, value in best["values"].items())
        fresh, lucky = (score_text(best[f"{kind}score"], best[f"{kind}std"], "±") for kind in ("fresh_", ""))
        headlines = [
            Headline("winner", f"trial {best['trial']}", values),
            Headline("on fresh seeds", fresh, f"{objective}: go by this one"),
            Headline("in the search", lucky, "the best of many, and so a lucky score"),
        ]
    note = f"By {objective}: the mean ± the standard deviation over {seeds} seed{'s' * (seeds > 1)}."
    sections = [
        PageSection("Ranking", note, table=ranking_table(trials)),
        PageSection(
            "Each parameter's effect", "The other parameters vary too.", effect_charts(trials, objective)
        ),
    ]
    if search.runs:
        sections.append(_learning("The winner on fresh seeds", Group(search.runs)))
    return f"search of {len(trials):,} trials", headlines, sections


def _learning(title: str, group: Group) -> PageSection:
    first = group.runs[0]
    if picture := picture_of(first.path, first.result):
        picture = picture._replace(caption=f"Of {first.path.name}. {picture.caption}")
    return PageSection(title, _seeds_note([group]), group_charts([group]), picture)


def _seeds_note(groups: Sequence[Group]) -> str:
    sizes = [len(group.runs) for group in groups if len(group.runs) > 1]
    if not sizes:
        return "One seed gives no interval."
    return _OVER_SEEDS + f" With fewer than {_FEW_SEEDS} seeds it is too narrow." * (min(sizes) < _FEW_SEEDS)


def _headlines(scores: Metrics) -> list[Headline]:
    headlines = []
    for key, figure in shown_scores(scores).items():
        if isinstance(scores[key], int | float):
            interval = interval_text(scores, key, figure.format)
            note = f"95% interval: {interval}" if interval else figure.note
            headlines.append(Headline(figure.label or "gap closed", figure.format(scores[key]), note))
    return headlines
