"""Following the advice of an error gives the right graph, and no advice is left untried."""

import ast
import re
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

import bigs2v
from bigs2v.dataflow.workspace import IN_MEMORY
from bigs2v.readers.sources import locate
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions
from tests.readers import advice, node_advice
from tests.readers.listing import contents, expected, write
from tests.store.oracle import by_name

CASES = advice.CASES | node_advice.CASES
PACKAGE = Path(bigs2v.__file__).parent
ADVISERS = [
    path
    for folder in ("dataflow", "tables", "readers", "store")
    for path in (PACKAGE / folder).rglob("*.py")
]
# These only say which keys do not go together. The last is followed in test_whole_graphs.py.
NO_ADVICE = ("is only for", "cannot go with", "does not read", "need two", "or its folder, as")


def read(keys):
    return locate(DatasetOptions(name="files", **keys)).read(IN_MEMORY)


def with_keys(keys, words):
    for word in words.split():
        key, text = re.split(":?=", word, maxsplit=1)
        value = yaml.safe_load(text)
        # A file moves from one key to another.
        if other := {"edges": "path", "path": "edges", "second_attributes": "attributes"}.get(key):
            keys = keys | {other: None}
        keys = keys | {key: text if key.endswith("_column") else value}
    return keys


def follow(case):
    """The messages on the way, and the graph at the end."""
    for name, content in case.files.items():
        write(name, content)
    keys, messages = with_keys({"edges": next(iter(case.files))}, case.keys), []
    for step in case.advice.split(";"):
        with pytest.raises(UserError) as error:
            read(keys)
        messages.append(str(error.value))
        for word in step.split():
            assert f"dataset.{word.partition(':=')[0]}" in messages[-1]
        keys = with_keys(keys, step)
    return messages, read(keys)


@pytest.mark.parametrize("name", CASES)
def test_the_advice_gives_the_right_graph(name):
    case = CASES[name]
    messages, graph = follow(case)
    assert not any("\n" in message for message in messages)
    assert contents(graph) == expected(case.graph)
    if case.attributes:
        found = by_name(graph.ids, graph.attribute_names, graph.attribute_matrix())
        assert {node: found[node] for node in case.attributes} == case.attributes
    for node, classes in case.labels.items():
        codes = graph.labels.matrix[[graph.ids.to_pylist().index(node)]].indices
        assert sorted(graph.labels.classes[code] for code in codes) == classes


def advice_in(node):
    """The fixed parts of each string that names a key, other than as the one at fault."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.JoinedStr | ast.Constant):
        parts = [getattr(part, "value", None) for part in getattr(node, "values", [node])]
        texts = [part if isinstance(part, str) else "\0" for part in parts]
        if re.search(r"\sdataset\.", "".join(texts)):
            yield "".join(texts)
        return
    for child in ast.iter_child_nodes(node):
        yield from advice_in(child)


def test_every_error_that_names_a_key_has_a_case(tmp_path):
    messages = []
    for number, case in enumerate(CASES.values()):
        (folder := tmp_path / str(number)).mkdir()
        with chdir(folder):
            messages += follow(case)[0]
    untried = [
        f"{path.name}: {text}"
        for path in ADVISERS
        for text in advice_in(ast.parse(path.read_text("utf-8")))
        if not any(words in text for words in NO_ADVICE)
        and not re.search(".*".join(map(re.escape, text.split("\0"))), "\n".join(messages))
    ]
    assert untried == []
