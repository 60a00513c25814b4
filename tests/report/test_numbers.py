"""The statistics, the thinning and the axes behind a report."""

import json

import numpy as np
import pytest
from scipy import stats

from fedrl.reports import curves
from fedrl.reports.axes import axis_for
from fedrl.reports.iqm import interquartile_mean


def test_the_interquartile_mean_ignores_the_outer_quarters():
    assert interquartile_mean(np.array([1000.0, 1, 2, -50, 3, 6, 0, 7]))[0] == 3


def test_the_interval_is_that_of_a_plain_bootstrap_and_repeats():
    scores = np.random.default_rng(1).exponential(size=(12, 2))
    resampled = scores[np.random.default_rng(2).integers(12, size=(20_000, 12))]
    expected = np.quantile(stats.trim_mean(resampled, 0.25, axis=1), [0.025, 0.975], axis=0)
    np.testing.assert_allclose(interquartile_mean(scores)[1:], expected, rtol=0.1)
    np.testing.assert_array_equal(interquartile_mean(scores), interquartile_mean(scores[::-1]))


def test_thinning_is_even_and_keeps_both_ends_and_rare_metrics(tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "_BATCH_BYTES", 1000)
    rows = [{"rounds": n, "loss": -n, **({"gap": 1} if n % 7001 == 0 else {})} for n in range(1, 20_001)]
    file = tmp_path / "metrics.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"rounds": 20001, "loss": ')
    read = curves.Curves(file, ["loss", "gap"])
    x, y = read.of("loss", "rounds")
    assert (x[0], x[-1], len(set(np.diff(x[:-1])))) == (1, 20_000, 1)
    assert 150 <= len(x) <= 301
    assert (y == -x).all()
    assert read.of("gap", "rounds")[0].tolist() == [7001, 14002]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values", [[0, 0], [5, 5], [1, 1 + 1e-15], [-1e308, 1e308], [1e-320, 3], [0, 1e-9, 4], [2.1, 7], [np.nan]]
)
def test_an_axis_has_a_few_distinct_labels_whatever_the_values(values, log):
    axis = axis_for(np.array(values, float), log)
    places, labels = zip(*axis.labels(), strict=True)
    assert 2 <= len(set(labels)) == len(labels) <= 8
    assert (places[0], places[-1]) == (0, 1)


def test_a_log_axis_spaces_decades_evenly_and_puts_zero_at_the_bottom():
    values = np.array([0, 0.01, 0.1, 1])
    axis = axis_for(values, log=True)
    np.testing.assert_allclose(axis.shares(values), [0, 1 / 3, 2 / 3, 1])
    assert [label for _, label in axis.labels()] == ["0", "0.01", "0.1", "1"]
