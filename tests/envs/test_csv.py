import random
import re
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest

from fedrl_envs import csv_table, model_of

HEADER = "state,action,next_state,probability,reward\n"
BODY = """\
new,run,new,0.75,10
new,run,worn,0.25,8.5
worn,run,worn,0.5,4
worn,run,scrap,0.5,-20
worn,fix,new,1,-3
"""
CLEAN = HEADER + BODY
LINES = CLEAN.splitlines()


def quoted(line):
    return ",".join(f'"{cell}"' for cell in line.split(","))


def contents(model):
    arrays = (model.rows.toarray(), model.row_of, model.rewards, model.mask, model.initial)
    return model.state_labels, model.action_labels, [array.tolist() for array in arrays]


@pytest.fixture
def make(tmp_path):
    def make(text, encoding="utf-8", **arguments):
        (tmp_path / "plant.csv").write_bytes(text.encode(encoding))
        return gym.make("fedrl/Tabular-v0", path=tmp_path / "plant.csv", **arguments)

    return make


@pytest.fixture
def load(make):
    return lambda text, **arguments: model_of(make(text, **arguments))


def test_a_clean_file(load):
    model = load(CLEAN)
    assert (model.state_labels, model.action_labels) == (("new", "scrap", "worn"), ("fix", "run"))
    assert model.mask.tolist() == [[False, True], [False, False], [True, True]]
    assert model.rewards.tolist() == [[0, 9.625], [0, 0], [-3, -8]]
    assert model.rows.toarray()[model.row_of[model.mask]].tolist() == [
        [0.75, 0, 0.25],
        [1, 0, 0],
        [0, 0.5, 0.5],
    ]
    assert model.initial.tolist() == [1 / 3] * 3


ORDINARY = {
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "\n".join(map(quoted, LINES)).replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "By state action next probability reward,,\n,,\n" + CLEAN,
    "write.csv": "\n".join(quoted(f"{i or ''},{line}") for i, line in enumerate(LINES)),
    "write.table": "\n".join(
        quoted(f"{i},{line}" if i else line).replace(",", " ") for i, line in enumerate(LINES)
    ),
    "write.table with no quotes": "\n".join(f"{i},{line}" if i else line for i, line in enumerate(LINES)),
    "notes under a synonym": HEADER.replace("\n", ",source,Target\n") + BODY.replace("\n", ",manual,9\n"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,,,\n\n"),
    "trailing delimiter": HEADER.replace(",", ";") + BODY.replace(",", ";").replace("\n", ";\n"),
    "spaces": CLEAN.replace(",", " ,\xa0 "),
    "percentages": CLEAN.replace("0.75", "75%").replace("0.25", "25.0 %").replace("0.5", "1/2"),
    "notes": HEADER.replace("\n", ",notes\n") + BODY.replace("\n", ',"one,\ntwo"\n', 1),
    "common header": "idstatefrom,idaction,idstateto,probability,reward\n" + BODY,
    "short header": "S,A,S',P,R\n" + BODY,
    "wordy header": "Current State,Action ID,Next.State,Prob.,Reward (EUR)\n" + BODY,
    "columns reversed": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "impossible transition": CLEAN + "new,run,scrap,0,99\n",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_is_the_clean_one(load, name):
    assert contents(load(ORDINARY[name])) == contents(load(CLEAN))


def test_row_names_before_numeric_ids(load):
    header = quoted(LINES[0]) + "\n"
    assert contents(load(header + '"1",1,1,2,1,5\n"2",2,1,1,1,7')) == contents(
        load(header + "1,1,2,1,5\n2,1,1,1,7")
    )


@pytest.mark.parametrize("labels", ["s-1|s1", "A+|A-", "1 11|11 1", "1_11|11_1", "0.3|0.3000001", "#1|None"])
def test_labels_that_differ_may_be_terminal(load, labels):
    rows = "".join(f"start,go,{label},0.5,0\n" for label in labels.split("|"))
    assert load(HEADER + rows).states == 3


@pytest.mark.parametrize(
    "path",
    [
        "old sold",
        "hold fold",
        "fair fail",
        "worn won",
        "s1 s2",
        "room_a room_b",
        "stateA stateB",
        "HHH HHT HTT",
        "EU NA US",
        "up all end",
    ],
)
def test_states_that_only_resemble_a_slip_or_a_wildcard_are_read(load, path):
    states = path.split()
    rows = "".join(f"{state},go,{successor},1,0\n" for state, successor in pairwise(states))
    assert set(load(HEADER + rows).state_labels) == set(states)


def test_the_boards_of_a_game_are_no_slips(load):
    rows = "".join(f"{'.' * gap}xo,go,{'.' * gap}ox,1,0\n{'.' * gap}xo,undo,xo,1,0\n" for gap in range(1, 22))
    assert load(HEADER + rows).states == 43


def test_a_wildcard_as_the_only_action_is_that_action(load):
    assert load(CLEAN + "scrap,*,scrap,1,-2").rewards[1].tolist() == [-2, 0, 0]


def test_ignored_columns_and_terminal_states_are_listed_once(load, caplog):
    for _ in range(2):
        load(HEADER.replace("\n", ",fertig,,Weekend\n") + BODY)
    assert caplog.messages == [
        "plant.csv: ignored columns: 'fertig', 'Weekend'",
        "plant.csv: terminal states, which have no action and are worth 0: 'scrap'",
    ]


def test_a_file_that_leaves_nothing_open_is_read_in_silence(load, caplog):
    load(CLEAN + "scrap,fix,new,1,-9")
    assert not caplog.messages


@pytest.mark.parametrize(("written", "values"), [("-1.234", [-1.234, -1234]), ("(12,500)", [-12.5, -12500])])
def test_the_advice_on_an_ambiguous_number_can_be_followed(load, written, values):
    start = HEADER.replace(",", ";") + "a;go;a;1;"
    with pytest.raises(ValueError, match="could mean") as refusal:
        load(start + written)
    advice = str(refusal.value).partition("; write ")[2].split(" or ")
    assert [load(start + text).rewards.item() for text in advice] == values


def test_the_order_of_rows_changes_no_bit(load):
    rng = random.Random(0)
    rows = [
        f"{state},go,{rng.randrange(4)},{chance},{rng.random()}\n"
        for state in range(40)
        for chance in np.random.default_rng(state).dirichlet(np.ones(9))
    ]
    assert contents(load(HEADER + "".join(rows))) == contents(load(HEADER + "".join(rows[::-1])))


def test_a_step_pays_for_its_transition_and_repeats_add_up(make):
    env = make(HEADER + "a,go,b,0.25,1\na,go,c,0.5,7\na,go,b,0.25,3\n", initial="a")
    seen = set()
    for seed in range(20):
        env.reset(seed=seed)
        seen.add(env.step(0)[:3])
    assert seen == {(1, 2, True), (2, 7, True)}
    assert model_of(env).rewards[0, 0] == 4.5


def test_rounding_is_divided_out(load):
    model = load(HEADER + "".join(f"a,go,{to},0.333,3\n" for to in "abc"))
    np.testing.assert_allclose(model.rows.toarray(), [[1 / 3] * 3], rtol=1e-15)


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("10 2 -1 7", "-1 2 7 10"),
        ("1.0 1 1e+05 100000 2,00 end", "1 2 100000 end"),
        ("NA None nan TRUE null inf", "inf NA nan None null TRUE"),
        ("s10 s2 S1", "S1 s2 s10"),
        ("010 001 100", "001 010 100"),
        ("1.5 1.0 0.5", "0.5 1.0 1.5"),
        ("1,0 0,1 0,0", "0,0 0,1 1,0"),
        ("9007199254740993 9007199254740992", "9007199254740992 9007199254740993"),
        ("e\u0301 \xe9", "\xe9"),
        ("aa Aa AA", "AA Aa aa"),
    ],
)
def test_labels(load, written, labels):
    rows = "".join(f'"{label}",a{i},"{label}",1,0\n' for i, label in enumerate(written.split()))
    assert load(HEADER + rows).state_labels == tuple(labels.split())


@pytest.mark.parametrize(
    ("delimiter", "written", "rewards"),
    [
        (",", ["1.234"], [1.234]),
        (",", ["1,234", "0.5"], [1234, 0.5]),
        (";", ["1,234", "0,5"], [1.234, 0.5]),
        (";", ["1.234", "0,5"], [1234, 0.5]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        (";", ["1.234,5", "1\u202f234,5", "-2,50 €", "1,5E-02"], [1234.5, 1234.5, -2.5, 0.015]),
        (",", [" $-   ", "- €", " $(1,200.00)", "-$5", "$-5", "(5 €)"], [0, 0, -1200, -5, -5, -5]),
        (",", ["$1,234.50", "($3.00)", "\u22122", "1,000,000", ".5"], [1234.5, -3, -2, 1e6, 0.5]),
    ],
)
def test_numbers(load, delimiter, written, rewards):
    rows = "".join(delimiter.join(["s", str(i), "s", "1", f'"{r}"\n']) for i, r in enumerate(written))
    assert load(HEADER.replace(",", delimiter) + rows).rewards[0].tolist() == rewards


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        (HEADER, "there are no transitions"),
        (BODY, "there is no header"),
        (CLEAN.replace("reward", "cost"), "row 1: there is no reward column among .*'cost'"),
        (CLEAN.replace("reward", "reward,State"), "row 1: both 'state' and 'State' name the state column"),
        ("from,source,a,to,p,r\n", "row 1: both 'from' and 'source' name the state column"),
        (HEADER.replace(",", ";") + "1;1;2;1;1;7\n2;2;1;1;1;8", "row 2: there are 6 cells under 5 headings"),
        (quoted(LINES[0]) + "\n1,1,2,1,1,5\n2,2,1,1,1,25", "row 2: there are 6 cells under 5 headings"),
        (HEADER + "a,go,a,100,1,7", "row 2: there are 6 cells under 5 headings"),
        (CLEAN.replace("scrap", "#N/A"), "row 5: next_state '#N/A' is a spreadsheet's error"),
        (CLEAN.replace("worn,fix", "#REF!,fix"), "row 6: state '#REF!' is a spreadsheet's error"),
        (CLEAN.replace("fix", "#¡DIV/0!"), "row 6: action '#¡DIV/0!' is a spreadsheet's error"),
        (CLEAN.replace("scrap", "NA"), "row 5: next_state 'NA' marks a missing value"),
        (CLEAN.replace("scrap", "nan"), "row 5: next_state 'nan' marks a missing value"),
        (CLEAN.replace("8.5", "1$5"), "row 3: reward '1.5' is not a finite number"),
        (CLEAN.replace("8.5", "-"), "row 3: reward '-' is not a finite number"),
        *(
            (HEADER + f'"{one}",go,"{two}",1,0', "row 2: state .* looks like")
            for one, two in [
                ("0.3", 0.1 + 0.2),
                ("0", 0.1 + 0.2 - 0.3),
                ("3", "2.9999999999999996"),
                ("(0.3,1)", (0.1 + 0.2, 1)),
                ("low_stock", "low stock"),
                ("low-stock", "LowStock"),
                ("s_1", "s1"),
            ]
        ),
        (CLEAN.replace("reward", "reward,Done"), "row 1: the column 'Done' is not supported"),
        *(
            (CLEAN.replace("reward", f"reward,{name}"), f"row 1: the column '{name}' is not supported")
            for name in [
                "is_done",
                "ends",
                "absorbing",
                "Terminal state",
                "endOfEpisode",
                "game_over",
                "not_done",
            ]
        ),
        *(
            (CLEAN + f"{label},sell,new,1,2", f"row 7: state '{re.escape(label)}' looks like a wildcard")
            for label in ["NA", "*", "any", "ALL", "(any state)", "-", "null"]
        ),
        (CLEAN + "*,wait,*,1,2", r"row 7: state '\*' looks like a wildcard"),
        (CLEAN + "worn,*,worn,1,2", r"row 7: action '\*' looks like a wildcard"),
        (CLEAN + "worn,wait,*,1,2", r"row 7: next_state '\*' marks a missing value or a wildcard"),
        (CLEAN + "worn,wait,same,1,2", "row 7: next_state 'same' marks"),
        *(
            (
                CLEAN.replace("run,worn,0.25", f"run,{slip},0.25"),
                f"row 3: state '{slip}' has no rows, .* 'worn'",
            )
            for slip in ["wron", "wrn", "wornn", "worm", "worn.", "owrn"]
        ),
        (CLEAN.replace("worn,fix", "wonr,fix"), "row 6: state 'wonr' is never reached, .* 'worn'"),
        (HEADER + "stock 1,go,stock 2,1,0\nstock 2,go,stok 1,1,0", "row 3: state 'stok 1' has no rows"),
        (CLEAN.replace("0.25", "0.05"), "rows 2, 3: state 'new', action 'run': .* sum to 0.8, not 1"),
        (CLEAN + LINES[-1], "rows 6, 7: state 'worn', action 'fix': .* sum to 2, not 1"),
        (CLEAN + "new,fix,new,0,0", "row 7: state 'new', action 'fix': .* leave out its rows"),
        ("Title\n\n" + CLEAN.replace("0.75", "75"), "row 4: probability '75' is not from 0 to 1"),
        (CLEAN.replace("0.25", "-0.25"), "row 3: probability '-0.25' is not from 0 to 1"),
        (CLEAN.replace("8.5", "NA"), "row 3: reward 'NA' is not a finite number"),
        (CLEAN.replace("8.5", "1e999"), "row 3: reward '1e999' is not a finite number"),
        (CLEAN.replace("8.5", "-Inf"), "row 3: reward '-Inf' .* leave out its rows"),
        (CLEAN.replace(",8.5", ""), "row 3: reward '' is empty"),
        (CLEAN.replace("worn,fix", "\n,fix"), "row 7: state '' is empty"),
        (CLEAN.replace("8.5", "8,5"), "row 3: there are 6 cells under 5 headings"),
        (HEADER + "1,1,1,1,1,5\n", "row 2: there are 6 cells under 5 headings"),
        (CLEAN.replace("8.5", '"8.5'), "row 3: a quotation mark is unclosed"),
        (HEADER + 'a,go,a,1,"1,234"', "row 2: reward '1,234' could mean 1.234 or 1234"),
        (HEADER.replace(",", ";") + "a;go;a;1;1.234", "row 2: reward '1.234' could mean 1.234 or 1234"),
        (CLEAN.replace("fix,new", "fix,New"), "row 6: state 'New' looks like 'new' in row 2"),
        (CLEAN.replace("worn,run", "worn,Run"), "row 4: action 'Run' looks like 'run' in row 2"),
        (CLEAN.replace("fix,new", "fix,new\u200b"), "row 6: state 'new.u200b' looks like 'new'"),
        (HEADER + "1000,go,2,1,0\n2,go,1 000,1,0", "row 3: state '1 000' looks like '1000' in row 2"),
        (HEADER + "1,go,2,1,0\n2,go,01,1,0", "row 3: state '01' looks like '1' in row 2"),
        (
            HEADER + "".join(f"{i},{i},0,1,0\n" for i in range(4000)),
            "4,000 states and 4,000 actions .* limit",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_file_is_refused_with_the_row_and_the_cause(load, text, cause):
    with pytest.raises(ValueError, match=rf"plant\.csv: {cause}"):
        load(text)


@pytest.mark.parametrize("filler", ["new,run,new,0,0\n", "\n", " ,,,,\n", "new,run,new,0,0,,\n"])
@pytest.mark.parametrize("fault", ["new,run,new,x,0", ",run,new,0,0", "new,run,new,0,0,7", 'new,"run'])
def test_rows_are_numbered_far_into_a_file(load, filler, fault):
    with pytest.raises(ValueError, match=r"plant\.csv: row 607: "):
        load(CLEAN + filler * 600 + fault)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2007), ("utf-16", 1)])
def test_another_encoding_is_refused_by_line(make, encoding, line, ending):
    text = CLEAN + "new,run,new,0,0\n" * 2000 + "usé,run,new,1,0\n" + BODY
    with pytest.raises(ValueError, match=rf"plant\.csv: line {line} is not UTF-8"):
        make(text.replace("\n", ending), encoding)


def test_an_oversized_file_is_refused(load, monkeypatch):
    monkeypatch.setattr(csv_table, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match=f"has {len(CLEAN)} bytes, and the limit is 100"):
        load(CLEAN)


@pytest.mark.parametrize(
    ("initial", "start"),
    [("worn", [0, 0, 1]), (["worn", "new"], [0.5, 0, 0.5]), ({"worn": 0.25, "new": 0.75}, [0.75, 0, 0.25])],
)
def test_the_start_is_given_in_labels(load, initial, start):
    assert load(CLEAN, initial=initial).initial.tolist() == start


@pytest.mark.parametrize("initial", [1, 1.0, "1"])
def test_a_number_as_the_start_is_a_label_and_not_an_index(load, initial):
    assert load(HEADER + "1,go,5,1,0", initial=initial).initial.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("initial", "cause"),
    [
        ("warn", "'warn', which is not a state .did you mean 'worn'"),
        (["new", "new"], "'new' twice"),
        ({"new": 0.5}, "sums to 0.5"),
        ({"new": "half"}, "must be a finite number"),
        ([], "sums to 0"),
    ],
)
def test_a_wrong_start_is_refused(load, initial, cause):
    with pytest.raises(ValueError, match=f"initial.*{cause}"):
        load(CLEAN, initial=initial)
