"""usage: python -m benchmarks.links SECTION [PATH ...] [--peers PYTHON]

  graphs      each graph without 10% of its edges: the link model beside popularity and paths
  shops       each folder's train.csv.gz and test.csv.gz of (user, item): whole commands beside ALS
  directed    each folder's train.csv.gz and test.csv.gz of (source, target): recall, and direction
  relations   each file of (source, target, type): a relation with the others, alone, and with noise
  movielens   a folder with RecBole's ml-100k.inter and ml-100k.item: new users, and new items
  one         one node of 120,000, beside one NumPy search
  all         all nodes of dataset=reddit_like at each scale, beside `similar`; and with a hub

ALS is implicit's, in .venv-peers, which `make bench` installs.
"""

import argparse
import contextlib
import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.harness import CHECKOUT, PEERS, ours, row, store_of, timed
from bigs2v import BigS2V
from bigs2v.evaluation.recommending import Trial, score_recommending
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import edges_of

ALS, STORES = CHECKOUT / "benchmarks/als.py", Path("stores")
KINDS = {"dataset.node_types": ["user", "item"]}
# Factors, penalty and the weight of an edge: the best of a few on each one's test edges.
ALS_SETTINGS = {"gowalla": "256,30,30", "lastfm": "256,30,5"}
HUB_DEGREE = 100_000
# The relation to find, by the name of the folder.
RELATIONS = {"debian": "recommends", "wordnet": "hypernym"}


def quality(top: pd.DataFrame, test: pd.DataFrame, *cuts: int) -> str:
    """Without the product's own scoring."""
    hits = test.merge(top, left_on=["user", "item"], right_on=["id", "neighbour"])
    wanted, parts = test.groupby("user").size(), []
    for cut in cuts or (10,):
        own = hits[hits["rank"] <= cut]
        ideal = np.cumsum(1 / np.log2(np.arange(cut) + 2))[np.minimum(wanted[own.user], cut) - 1]
        sums = (1 / wanted[own.user]).sum(), (1 / np.log2(own["rank"] + 1) / ideal).sum()
        recall, ndcg = (100 * total / len(wanted) for total in sums)
        parts.append(f"recall@{cut} {recall:.2f}, NDCG@{cut} {ndcg:.2f}")
    return "; ".join(parts)


def graphs(paths: list[Path], _: Path) -> None:
    recalls = {}
    for path in paths:
        store = store_of([f"dataset.path={path}"], STORES)
        scores = score_recommending(Trial.held_out(Holdout.draw(store, 0)), store)["recommending"]
        recalls[path.stem] = {name: found["recall@10"] for name, found in scores.items()}
    print(pd.DataFrame(recalls).assign(mean=lambda table: table.mean(axis=1)).round(1).to_string())


def shops(folders: list[Path], peers: Path) -> None:
    for folder in folders:
        edges, test = folder / "train.csv.gz", pd.read_csv(folder / "test.csv.gz", dtype=str)
        run, out = f"run={folder.name}", "top.parquet"
        print(folder.name)
        row("train", ours("train", run, f"dataset.edges={edges}", "dataset.node_types=[user,item]"))
        took = ours("recommend", run, "type=user", "k=20", f"out={out}")
        row("recommend, with fitting", took, quality(pd.read_parquet(out), test, 10, 20))
        took = timed(peers, ALS, edges, out, ALS_SETTINGS.get(folder.name, "256,30,5"))
        row("ALS, 256 factors", took, quality(pd.read_parquet(out), test, 10, 20))


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _as_links(edges: pd.DataFrame) -> pd.DataFrame:
    return edges.rename(columns={"source": "user", "target": "item"})


def directed(folders: list[Path], _: Path) -> None:
    for folder in folders:
        edges, run = folder / "train.csv.gz", f"run={folder.name}"
        train, test = _read(edges), _read(folder / "test.csv.gz")
        print(folder.name)
        ours("train", run, f"dataset.edges={edges}", "dataset.directed=true", "epochs=0")
        took = ours("recommend", run, "out=top.parquet")
        row(
            "recommend, with fitting",
            took,
            quality(pd.read_parquet("top.parquet"), _as_links(test)),
        )
        known = set(map(tuple, pd.concat([train, test]).to_numpy()))
        one_way = np.array([(a, b) for a, b in test.to_numpy() if (b, a) not in known])
        leaving, arriving = (train[end].value_counts() for end in ("source", "target"))

        def by_degrees(pairs: np.ndarray) -> np.ndarray:
            degrees = zip((leaving, arriving), pairs.T, strict=True)  # noqa: B023
            return np.prod([own.reindex(ids, fill_value=0) + 1 for own, ids in degrees], 0)

        scorers = {"link model": BigS2V.load(folder.name).score_pairs, "degrees": by_degrees}
        for name, scored in scorers.items():
            right = 100 * (scored(one_way) > scored(one_way[:, ::-1])).mean()
            print(f"{name}: {right:.2f}% of {len(one_way):,} one-way edges are above their reverse")


def relations(files: list[Path], _: Path) -> None:
    settings = {"dataset.directed": True, "dataset.relation_column": "type"}
    for file in files:
        edges, rng, name = _read(file), np.random.default_rng(1), RELATIONS[file.parent.name]
        codes, ids = pd.factorize(edges[["source", "target"]].to_numpy().ravel())
        pairs = np.sort(codes.reshape(-1, 2)) @ [len(ids), 1]
        is_wanted = (edges.type == name).to_numpy()
        is_held = np.isin(pairs, pairs[is_wanted & (rng.random(len(pairs)) < 0.1)])
        train, test = edges[~is_held], _as_links(edges[is_held & is_wanted])
        noise = pd.DataFrame(rng.choice(ids, (len(train), 2)), columns=["source", "target"])
        for label, given in {
            "alone": train[train.type == name],
            "with the others": train,
            "and a random one": pd.concat([train, noise.assign(type="random")]),
        }.items():
            users, model = test.user.unique(), BigS2V(4, epochs=0, settings=settings).fit(given)
            top = _table(dict(zip(users, model.recommend(list(users), relation=name), strict=True)))
            print(f"{file.parent.name}, {name} {label}: {quality(top, test)}")


def _table(lists: dict) -> pd.DataFrame:
    rows = [(u, item, at) for u, own in lists.items() for at, (item, _) in enumerate(own, 1)]
    return pd.DataFrame(rows, columns=["id", "neighbour", "rank"])


def movielens(folders: list[Path], peers: Path) -> None:
    def read(name: str, *columns: str) -> pd.DataFrame:
        return pd.read_csv(folders[0] / name, sep="\t", dtype=str, header=0, names=columns)

    rated = read("ml-100k.inter", "user", "item", "rating", "time").astype({"time": float})
    rated = rated.sort_values("time", kind="stable")[["user", "item"]]
    films = read("ml-100k.item", "item", "title", "year", "genres").fillna("")
    films["year"] = "y" + films.year
    films["genres"] = films.genres.str.split()

    def fitted(edges: pd.DataFrame, attributes: pd.DataFrame | None = None) -> BigS2V:
        return BigS2V(8, epochs=0, settings=KINDS).fit(edges, second_attributes=attributes)

    before, after = rated[:80_000], rated[80_000:]
    model, known = fitted(before), after.user.isin(before.user)
    new, popular = after[~known], before.item.value_counts()
    before.to_csv("before.csv", index=False)
    for count in (0, 1, 10):
        given, users = new.groupby("user").head(count), list(new.user.unique())
        test, seen = new.drop(given.index), set(map(tuple, given.to_numpy()))
        found = model.recommend(users, type="user", edges=given if count else None)
        best = {u: [(i, 0) for i in popular.index[:20] if (u, i) not in seen] for u in users}
        tops = {
            "link model": _table(dict(zip(users, found, strict=True))),
            "popularity": _table(best),
        }
        for factors in (4, 8, 16, 32) if count == 10 else ():
            given.to_csv("given.csv", index=False)
            timed(peers, ALS, "before.csv", "top.parquet", f"{factors},0.01,1", "given.csv")
            tops[f"ALS, {factors} factors"] = pd.read_parquet("top.parquet")
        for name, top in tops.items():
            print(f"new users with {count} edges, {name}: {quality(top, test)}")

    drawn = rated.sample(frac=0.2, random_state=0)
    places = rated.groupby("user").cumcount() / rated.groupby("user").item.transform("size")
    for name, train, test in (
        ("one time", before, after[known]),
        ("each user's time", rated[places < 0.8], rated[places >= 0.8]),
        ("chance", rated.drop(drawn.index), drawn),
    ):
        for label, attributes in ("without", None), ("with", films):
            top = _table(fitted(train, attributes).recommend(type="user"))
            print(f"split by {name}, {label} attributes: {quality(top, test)}")

    cold = films.item.isin(films.item.sample(frac=0.2, random_state=0)).to_numpy()
    train, test = (rated[rated.item.isin(films.item[side])] for side in (~cold, cold))
    rows, users = pd.factorize(train.user)
    pairs = pd.merge(pd.Series(users, name="id"), films.item[cold].rename("neighbour"), how="cross")
    words = TfidfVectorizer().fit_transform(
        films.title + " " + films.year + " " + films.genres.str.join(" ")
    )
    seen = sp.csr_array(
        (np.ones(len(rows)), (rows, pd.Index(films.item).get_indexer(train.item))),
        (len(users), len(films)),
    )
    for name, scores in {
        "link model": fitted(train, films).score_pairs(pairs.to_numpy()),
        "tf-idf profile": (seen @ words @ words[cold].T).toarray().ravel(),
    }.items():
        ranks = pd.Series(-scores).groupby(pairs.id).rank(method="first")
        print(f"items without edges, {name}: {quality(pairs.assign(rank=ranks), test)}")


def one(*_: object) -> None:
    store = store_of(["dataset=reddit_like", "dataset.scale=0.5151"], STORES)
    ours("train", "run=one", f"dataset.store={store.path}", "epochs=0")
    model = BigS2V.load("one")
    vectors, nodes = model.embeddings_, np.random.default_rng(0).choice(store.nodes, 300)
    for name, call in {
        "NumPy search": lambda node: np.argpartition(vectors @ vectors[node], -10)[-10:],
        "recommend": lambda node: model.recommend(model.ids_[node]),
    }.items():
        times = [timeit.timeit(lambda: call(node), number=1) for node in nodes]  # noqa: B023
        print(f"{name}, {store.nodes:,} nodes: median {1000 * statistics.median(times):.2f} ms")


def every(scales: list[Path], _: Path) -> None:
    def commands(name: str, store: Path, *modules: str) -> None:
        ours("train", f"run={name}", f"dataset.store={store}", "epochs=1")
        for module in modules:
            row(f"{name}: {module}", ours(module.split()[0], f"run={name}", "out=top.parquet"))

    for scale in [path.name for path in scales] or ["1"]:
        store = store_of(["dataset=reddit_like", f"dataset.scale={scale}"], STORES)
        commands(f"scale-{scale}", store.path, "similar", "recommend with fitting")
    count, hub = store.nodes, np.arange(1, min(HUB_DEGREE + 1, store.nodes))
    edges = edges_of(store) + sp.coo_array((np.ones(len(hub)), (0 * hub, hub)), (count, count))
    path = store_from_arrays(STORES, "hub", edges.astype(bool), store.attribute_rows(0, count))
    commands("hub", path, "recommend with fitting")


if __name__ == "__main__":
    sections = {
        each.__name__: each for each in (graphs, shops, directed, relations, movielens, one)
    }
    sections["all"] = every
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("paths", nargs="*", type=lambda text: Path(text).absolute())
    parser.add_argument("--peers", default=PEERS, type=lambda text: Path(text).absolute())
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sections[given.section](given.paths, given.peers)
