"""A user's own configs, sweeps, and the comparison of runs."""

import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import bigs2v
from bigs2v import BigS2V
from bigs2v.cli.common.command import load
from bigs2v.run.metrics import read_metrics
from bigs2v.support.configs import CONF
from bigs2v.training.settings import Settings
from tests.graphs import CHECKOUT, random_graph


def write(files):
    for name, text in files.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text(text)


def shown(typed, line):
    return yaml.safe_load(typed(f"train --config-dir mine --cfg job {line}").out)


def test_the_manuals_configs_train_two_kinds_of_node(typed):
    page = (CHECKOUT / "docs/settings.md").read_text()
    write(dict(re.findall(r"```yaml\n# mine/(\S+)\n(.*?)```", page, re.S)))
    Path("ratings.csv").write_text("item,user\n" + "".join(f"{i % 7},{i % 5}\n" for i in range(20)))
    for name, count in (("users", 5), ("items", 7)):
        Path(f"{name}.csv").write_text("id,age\n" + "".join(f"{i},{i}.5\n" for i in range(count)))
    typed("train --config-dir mine --config-name small device=cpu")
    found = pq.read_table("runs/shop-16/embeddings.parquet").to_pandas()
    assert found["type"].value_counts().to_dict() == {"user": 5, "item": 7}
    assert len(found["embedding"][0]) == 16
    assert not Path("outputs").exists()
    assert "micro-F1" not in typed("runs").out


@pytest.mark.parametrize(
    "head",
    [
        "defaults: [config, _self_, override dataset: own]",
        "defaults: [dataset: own, _self_]",
        "dataset: own",
    ],
)
def test_a_config_goes_over_the_defaults_and_under_the_command_line(typed, head, monkeypatch):
    monkeypatch.setenv("WHERE", "/data")
    write(
        {
            "exp.yaml": head + "\nroot: ${oc.env:WHERE}\nseed: 3\nepochs: ${seed}\nbeta: 2\n",
            "dataset/own.yaml": "edges: ${root}/e.csv\nattributes: a.csv\nlabel_column: -1\n",
        }
    )
    found = shown(typed, "--config-name exp seed=4 recipe=paper")
    assert (found["epochs"], found["beta"], found["gamma"]) == (4, 2, 200)
    dataset = found["dataset"]
    assert (dataset["name"], dataset["edges"]) == ("files", "/data/e.csv")
    assert dataset["label_column"] == "-1"
    assert shown(typed, "-cn exp.yaml root=2024_01")["dataset"]["edges"] == "2024_01/e.csv"
    assert "k: 10" in typed("similar -cd mine -cn exp --cfg job").out


def test_a_folders_own_config_and_groups_are_used(typed):
    write({"config.yaml": "seed: 5", "trial/wide.yaml": "# @package _global_\ndimensions: 512"})
    found = shown(typed, "+trial=wide")
    assert (found["seed"], found["dimensions"]) == (5, 512)


def test_printed_settings_are_a_config(typed):
    printed = typed("train --cfg job dataset=reddit recipe=paper", "run=${a} ???").out
    write({"again.yaml": printed})
    assert typed("train -cd mine -cn again --cfg job").out == printed


RELATION = "relations: {r: {edges: e.csv, source: a, target: b}}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("edgs: e.csv", "did you mean dataset.edges?"),
        ("edges: [e.csv", "own.yaml"),
        ("edges: ${nowhere}", "nowhere"),
        ("edges: ???", "dataset.edges is ???"),
        ("edges: [a.csv, b.csv]", "bad value in dataset.edges"),
        ("- e.csv", "own"),
        ("relations: {r: {edgs: e.csv}}", "dataset.relations.r.edgs: did you mean edges?"),
        ("relation: {r: {edges: e.csv}}", "unknown key dataset.relation.r.edges"),
        ("relations: {r: e.csv}", "dataset.relations takes names"),
        ("relations: {r: {edges: own.yaml}}", "did you mean mine/dataset/own.yaml?"),
        ("relations: [e.csv]", "dataset.relations takes names"),
        (RELATION + "nodes: {a: {}, b: {}, c: {}}", "no relation has the kind c"),
        (RELATION + "nodes: {a: {labels: [a.csv, b.csv]}}", "must be one path"),
        (RELATION + "edges: e.csv", "cannot go with dataset.nodes"),
        ("# @package _global_\nepocs: 3", "did you mean epochs?"),
    ],
)
def test_a_bad_config_is_one_line(typed, capsys, text, message):
    write({"dataset/own.yaml": text})
    with pytest.raises(SystemExit, match="1"):
        typed("train --config-dir mine dataset=own")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and message in line


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -m dataset=demo seed=range(3,1)", "no values"),
        ("train -m dataset=demo seed=glob(*)", "no values"),
        ("train -m dataset=demo beta=interval(1,2)", "bad value in beta"),
        ("train -m dataset=demo epochs=1,-1", "epochs must be 0 or more"),
        ("train --config-dir absent", "absent is not a folder"),
        ("train --config-name absent", "no absent.yaml"),
        ("train --cfg", "--cfg"),
        ("train hydra.run.dir=x", "unknown key"),
        ("similar recipe=paper", "unknown key recipe"),
        ("similar -m run=r k=1,2 out=same.parquet", "cannot share same.parquet"),
    ],
)
def test_a_bad_command_line_does_nothing(typed, capsys, line, message):
    with pytest.raises(SystemExit, match="1"):
        typed(line)
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said and not list(Path().iterdir())


@pytest.mark.parametrize("run", ["", "run=runs/tried"])
def test_each_run_of_a_sweep_has_its_folder_and_is_compared(typed, run):
    graph = f"dataset.path={random_graph(0).save('graph.npz')}"
    line = f"train -m {graph} device=cpu dimensions=4 batch_size=40 epochs=1,2 {run}"
    assert re.findall("Job . of 2: (.*)", typed(line).err) == ["epochs=1", "epochs=2"]
    (parent,) = Path("runs").iterdir()
    assert parent.name == "tried" or not run
    assert [len(read_metrics(parent / f"epochs={n}/metrics.jsonl")) for n in (1, 2)] == [1, 2]
    assert typed(line).err.count("already finished") == 2

    typed(f"evaluate run={parent}/epochs=2 retrain=true tasks=[] device=cpu")
    _, header, first, second = map(str.split, typed("runs").out.splitlines())
    assert header[:6] == ["run", "epochs", "command", "state", "seconds", "auc"]
    assert first[:4] == [f"{parent}/epochs=1", "1", "train", "finished"] and first[5] == "-"
    report = yaml.safe_load((parent / "epochs=2/report.json").read_text())
    assert second[5] == f"{report['links']['model']['auc']:.1f}"


def test_a_sweep_over_a_group_and_over_lists(typed):
    printed = typed("train -m --cfg job topology=glob(*) dataset.ignore_columns=[a,007],[]").out
    found = [(c["dimensions"], c["dataset"]["ignore_columns"]) for c in yaml.safe_load_all(printed)]
    assert found == [(64, ["a", "007"]), (64, []), (128, ["a", "007"]), (128, [])]


@pytest.mark.parametrize("group", ["recipe", "topology"])
def test_python_and_the_command_line_give_the_same_settings(group):
    for name in (path.stem for path in (CONF / group).glob("*.yaml")):
        keys = {"dataset.ignore_columns": ("a,b", "${c}"), "dataset.id_column": 1}
        model = BigS2V(np.int64(8), settings=keys, **{group: name})
        words = "dimensions=8", "dataset.ignore_columns=['a,b',${c}]", "dataset.id_column=1"
        same = load(Settings, [f"{group}={name}", *words, "run=r", "stores=r/stores"])
        assert model._settings(Path("r")).as_dict() == same.as_dict()
        assert same.dataset.ignore_columns == ["a,b", "${c}"]


def test_the_version_is_printed(typed):
    assert typed("--version").out == f"bigs2v {bigs2v.__version__}\n"


def test_escape_codes_in_users_text_do_not_reach_the_terminal(typed, capsys):
    code = "\x1b]0;title\x07\x9b2J"
    Path("e.csv").write_text(f"source,target,{code}\na,b,x\nb,c,y\n")
    said = typed("preprocess dataset.edges=e.csv", f"stores={code}")
    with pytest.raises(SystemExit):
        typed("preprocess", f"dataset.edges={code}.csv")
    for text in (said.out, said.err, capsys.readouterr().err):
        assert r"\x1b]0;title\x07\x9b2J" in text and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("base", ["base", "base.yaml", "config"])
def test_a_config_inherits_anothers_keys_and_groups(typed, base):
    write(
        {
            f"{Path(base).stem}.yaml": "defaults: [dataset: own, topology: deep]\nseed: 3\nbeta: 2",
            "exp.yaml": f"defaults: [{base}, topology: shallow]\nbeta: 4\n"
            "run: ${hydra:runtime.cwd}/${hydra:runtime.choices.dataset}",
            "dataset/own.yaml": "nodes: {a: {labels: l.csv}}\nrelations: {r: {edges: e.csv}}",
        }
    )
    found = shown(typed, "-cn exp dataset.nodes.a.labels=null")
    assert (found["seed"], found["beta"], found["dimensions"]) == (3, 4, 128)
    assert found["dataset"]["relations"] == {"r": {"edges": "e.csv"}}
    assert found["dataset"]["nodes"] == {"a": {"labels": None}}
    assert found["run"] == str(Path("own").absolute())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset:", "dataset must be a name"),
        ("1: 2", "unknown key 1"),
        ("defaults: own", "must be a list"),
        ("defaults: [{}]", "error: "),
        ("defaults: [exp]", "error: "),
        ("defaults:\nrecipe: own", "begin a recipe of your own with defaults: [default]"),
        ("recipe: {constants: 3}", "holds other keys"),
    ],
)
def test_a_bad_named_config_is_one_line(typed, capsys, text, message):
    write({"exp.yaml": text, "recipe/own.yaml": "hops: 1"})
    with pytest.raises(SystemExit, match="1"):
        typed("train -cd mine -cn exp")
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_recipe_and_a_topology_of_ones_own_follow_that_advice(typed):
    write({"recipe/own.yaml": "defaults: [default]\nhops: 1"})
    write({"topology/own.yaml": "defaults: [shallow]\nhidden: [7]"})
    expected = shown(typed, "recipe.hops=1 topology.hidden=[7]")
    assert shown(typed, "recipe=own topology=own") == expected
