"""The published graphs that have a name: where they come from, and what they must contain."""

from dataclasses import dataclass

from bigs2v.readers.graph import Graph
from bigs2v.readers.published.download import Download
from bigs2v.support.errors import UserError

GNN_BENCHMARK = (
    "https://raw.githubusercontent.com/shchur/gnn-benchmark/"
    "1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz"
)
AGC = (
    "https://raw.githubusercontent.com/karenlatong/AGC-master/"
    "7425be3b6b9cc2b0adaf65b184f3cbb9beb1af7b"
)
OGB = "https://snap.stanford.edu/ogb/data/nodeproppred"


@dataclass(frozen=True)
class Published:
    download: Download
    counts: tuple[int, int, int]
    """Nodes, attributes and classes. They stand in for a checksum that is not known."""

    @property
    def revision(self) -> str:
        """What stands for the contents in a fingerprint, where OGB's address has no `s`."""
        return self.download.sha256 or self.download.url.replace("https://snap.", "http://snap.")

    def check(self, graph: Graph) -> None:
        attributes = 0 if graph.attributes is None else graph.attributes.shape[1]
        found = len(graph.ids), attributes, len(graph.labels.classes) if graph.labels else 0
        if self.download.sha256 is None and found != self.counts:
            raise UserError(
                f"{graph.origin} has {found} nodes, attributes and classes, and the published "
                f"graph {self.counts}; delete the file and run again"
            )


def _graph(url: str, name: str, sha256: str | None, *counts: int) -> Published:
    nodes, attributes, classes = counts
    return Published(Download(url, sha256, name), (nodes, attributes, classes))


GRAPHS = {
    "cora": _graph(
        f"{GNN_BENCHMARK}/cora.npz",
        "cora.npz",
        "068e22d90c3849b4057dfb05851741428992af058efcd4e7ebb4186f3d581de2",
        *(2_708, 1_433, 7),
    ),
    "citeseer": _graph(
        f"{GNN_BENCHMARK}/citeseer.npz",
        "citeseer.npz",
        "280278b21b434c047922e8389518861416fb3ad39389c27865ff0e6bbb0aaab7",
        *(3_312, 3_703, 6),
    ),
    "pubmed": _graph(f"{GNN_BENCHMARK}/pubmed.npz", "pubmed.npz", None, 19_717, 500, 3),
    "wiki": _graph(
        f"{AGC}/wiki.mat",
        "wiki.mat",
        "1b59b0b19cbf398bbc5c1c940f3c262300bcd56dae04890094666f9d220533b3",
        *(2_405, 4_973, 17),
    ),
    "reddit": _graph(
        "https://snap.stanford.edu/graphsage/reddit.zip",
        "reddit.zip",
        "25337a21540cd373e4cee3751e6600324ab6a7377ef3966bb49f57412a17ed02",
        *(232_965, 602, 41),
    ),
    "reddit_full": _graph(
        "https://data.dgl.ai/dataset/reddit.zip",
        "reddit_full.zip",
        "9a16353c28f8ddd07148fc5ac9b57b818d7911ea0fbe9052d66d49fc32b372bf",
        *(232_965, 602, 41),
    ),
    "ogbn-arxiv": _graph(
        f"{OGB}/arxiv.zip",
        "arxiv.zip",
        "49f85c801589ecdcc52cfaca99693aaea7b8af16a9ac3f41dd85a5f3193fe276",
        *(169_343, 128, 40),
    ),
    "ogbn-products": _graph(f"{OGB}/products.zip", "products.zip", None, 2_449_029, 100, 47),
}
# Their files count how often a link was listed, and the published graphs are unweighted.
UNWEIGHTED = ("cora", "citeseer", "pubmed", "wiki")
