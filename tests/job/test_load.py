import json
from pathlib import Path

import numpy as np
import pytest

from fedrl.errors import InputError
from fedrl.job import presets
from fedrl.job.document import MAX_BYTES
from fedrl.job.load import dump_job, load_job

TEXT = "env: {id: Some-v0}\nagents: [{}, {name: b}]\nalgorithm:\n  name: fast-fedpg\n"
JOB = {"env": {"id": "Some-v0"}, "agents": [{}, {"name": "b"}], "algorithm": {"name": "fast-fedpg"}}


@pytest.fixture(autouse=True)
def _in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(content, name="job.yaml"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def with_args(**args):
    return {**JOB, "env": {"id": "Some-v0", "args": args}}


@pytest.mark.parametrize(
    ("key", "text", "number"),
    [
        ("lr", "1e-4", 0.0001),
        ("lr", "'1e-4'", 0.0001),
        ("lr", ".5", 0.5),
        ("rounds", "1e5", 100_000),
        ("rounds", "'1e5'", 100_000),
        ("rounds", "100_000", 100_000),
        ("rounds", '"20"', 20),
        ("rounds", "010", 10),
    ],
)
def test_numbers_are_numbers_in_files_and_overrides(key, text, number):
    for job in load_job(write(f"{TEXT}  {key}: {text}\n")), load_job(JOB, [f"algorithm.{key}={text}"]):
        value = getattr(job.algorithm, key)
        assert (value, type(value)) == (number, type(number))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        json.dumps(JOB),
        json.dumps(JOB, indent="\t"),
        f"# a comment\n---\n{TEXT}stop:\nresources:\n",
        "env:\n  id: Some-v0\n  args:\nagents:\n-\n- name: b\nalgorithm: {name: fast-fedpg}",
    ],
    ids=["bom", "crlf", "utf-16", "json", "json-tabs", "empty-sections", "empty-entries"],
)
def test_files_as_people_save_them(content):
    assert load_job(write(content)) == load_job(JOB)


def test_yaml_1_1_surprises_stay_text():
    job = load_job(JOB, ["env.args={country: no, day: 2024-01-31, time: 1:30, flag: true}"])
    assert job.env.args == {"country": "no", "day": "2024-01-31", "time": "1:30", "flag": True}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algorithm.local_step=5", r"algorithm.local_step .*Did you mean algorithm.local_steps\?"),
        ("agents.1.wieght=2", r"agents.1.wieght. Did you mean agents.1.weight\?"),
        ("lr=0.1", r"Did you mean algorithm.lr\?"),
        ("env.size=3", "write env.args.size"),
        ("zzz=1", "The keys there are: seed, env, agents"),
        ("algorithm.name=fast_fedpg", r'"fast_fedpg". Did you mean fast-fedpg\?'),
        ("algorithm=", "algorithm.name is required"),
        ("env=", "env.id is required"),
        ("env=Some-v0", "env should be a section.*Its keys are: id, args"),
        ("algorithm.gamma=1", "algorithm.gamma should be less than 1, not 1"),
        ("algorithm.rounds=2.5", "algorithm.rounds should be a whole number, not 2.5"),
        ("algorithm.rounds=true", "algorithm.rounds should be a whole number, not true"),
        ("algorithm.lr=true", "algorithm.lr should be a number, not true"),
        ("algorithm.lr=0,1", 'algorithm.lr should be a number, not "0,1"'),
        ("algorithm.lr=.nan", "algorithm.lr should be a finite number"),
        ("resources.actors=many", "resources.actors should be 'auto' or a whole number"),
        ("agents=true", "agents should be a whole number or a list, not true"),
        ("agents.0.weight=-1", "agents.0.weight should be greater than 0, not -1"),
        ("agents=[]", "needs agents"),
        ("agents=null", "needs agents"),
        ("agents.0.name=b", "2 agents are called 'b'"),
        ("agents.1.name=agent-0", "2 agents are called 'agent-0'"),
        ("agents.2.weight=1", "agents is a list of 2"),
        ("agents.-1.weight=1", "agents is a list of 2"),
        ("agents=3 agents.0.weight=1", "agents is 3, not a list"),
        ("seed=1 seed=2", "seed is given twice"),
        ("stop.gap=1 stop={}", "stop.gap is given twice"),
        ("seed", "'seed' is not an override"),
        ("seed=[", "override of seed: Bad YAML"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        load_job(JOB, overrides.split())


def test_a_typo_is_reported_before_the_key_that_it_leaves_missing():
    with pytest.raises(InputError, match=r"Unknown key algoritm. Did you mean algorithm\?"):
        load_job(write(TEXT.replace("algorithm", "algoritm")))


def bomb(entry):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{i + 1}: &a{i + 1} {entry.replace('?', f'*a{i}')}\n" for i in range(9)
    )


BAD_FILES = {
    "twice": (f"{TEXT}  lr: 1\n  lr: 2\n", "algorithm.lr is given twice, on lines 5 and 6"),
    "twice-beside-merge": ("a: &a {x: 1}\nb: {<<: *a, y: 1, y: 2}", "b.y is given twice"),
    "empty": ("", "is empty"),
    "list": ("- 1", "needs the sections env and algorithm"),
    "tab": ("env:\n\tid: x", "line 2"),
    "no-break-space": ("seed:\xa00\nenv: {}", "no-break spaces"),
    "two-documents": (f"{TEXT}---\n{TEXT}", "single document"),
    "latin-1": ("# caf\xe9\n".encode("latin-1") + TEXT.encode(), "Not UTF-8"),
    "python-tag": ("seed: !!python/name:math.pi", "line 1"),
    "wrong-tag": ("seed: !!int x", "Bad YAML"),
    "large": ("#" * (MAX_BYTES + 1), "limit of 1 MiB"),
    "deep": ("[" * 100 + "]" * 100, "limit of 32 levels"),
    "cycle": ("a: &a [*a]", "limit of 32 levels"),
    "alias-bomb": (bomb("[?, ?, ?, ?, ?, ?]"), "limit of 100,000 values"),
    "merge-bomb": (bomb("{<<: [?, ?, ?, ?, ?, ?]}"), "limit of 100,000 values"),
}


@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named(content, message):
    with pytest.raises(InputError, match=f"job.yaml.*{message}"):
        load_job(write(content))


@pytest.mark.parametrize(
    ("source", "message"),
    [("dmeo", r"Did you mean demo\?"), ("jbo.yaml", r"Did you mean job.yaml\?"), (".", "Cannot read")],
)
def test_a_wrong_source_is_named(source, message):
    write(TEXT)
    with pytest.raises(InputError, match=message):
        load_job(source)


def test_an_override_changes_one_use_of_an_alias():
    path = write(TEXT.replace("[{}, {name: b}]", "[&site {weight: 3}, *site]"))
    assert [agent.weight for agent in load_job(path, ["agents.0.weight=2"]).agents] == [2, 3]


def test_overrides_leave_the_source_alone_and_keep_the_other_keys():
    source = {**JOB, "algorithm": {"name": "fast-fedpg", "rounds": 7}}
    for job in source, load_job(source):
        changed = load_job(job, ["algorithm.name=local-pg"]).algorithm
        assert (changed.name, changed.rounds) == ("local-pg", 7)
    assert source["algorithm"]["name"] == "fast-fedpg"


def test_paths_start_from_where_they_were_written():
    path = write(json.dumps(with_args(path="data/m.npz", map_file="../m.txt", label="x")), "jobs/job.json")
    job = load_job(path, ["agents.0.args.path=mine.npz"])
    here = Path.cwd()
    assert job.env.args == {"path": f"{here}/jobs/data/m.npz", "map_file": f"{here}/m.txt", "label": "x"}
    assert job.agents[0].args == {"path": f"{here}/mine.npz"}
    assert load_job(with_args(log_dir=Path("logs"))).env.args == {"log_dir": f"{here}/logs"}


def test_code_is_set_only_for_a_job_that_names_a_module():
    path = write(TEXT, "jobs/job.yaml")
    assert (load_job(path).modules, load_job(path).code) == ([], None)
    own = ["env.id=my_envs:Foo-v0"]
    assert load_job(path, own).modules == ["my_envs"]
    assert load_job(path, own).code == str(Path.cwd() / "jobs")
    assert load_job(JOB, own).code == str(Path.cwd())
    assert load_job(path, [*own, "code=src"]).code == str(Path.cwd() / "src")


def test_a_dump_loads_back_equal_from_another_directory():
    texts = ["1e5", "null", "true", "2024-01-31", "a: b", "caf\xe9\n", "", "<<", "="]
    args = {"n": np.int64(3), "x": np.float32(0.5), "goal": (1, 2), "table": np.eye(2), "by": {1: 1e-9}}
    job = load_job(with_args(**args, path=Path("m.npz"), texts=texts), ["env.id=my_envs:Foo-v0"])
    assert [type(job.env.args[key]) for key in args] == [int, float, list, list, dict]
    assert load_job(write(dump_job(job), "run/job.yaml")) == job


@pytest.mark.parametrize("value", [len, {1, 2}, b"bytes", 1j])
def test_what_cannot_be_stored_is_refused(value):
    with pytest.raises(InputError, match=r"env.args.thing.0 is of type"):
        load_job(with_args(thing=[value]))


@pytest.mark.parametrize("name", presets.names())
def test_a_preset_is_described_and_is_a_job_file(name):
    assert presets.describe(name)
    assert load_job(write(presets.read(name))) == load_job(name)


def test_a_file_hides_a_preset_but_a_directory_does_not():
    Path("demo").mkdir()
    assert load_job("demo") == load_job(None)
    Path("demo").rmdir()
    write(TEXT, "demo")
    assert load_job("demo") == load_job(JOB) != load_job(None)
