"""What a column's name says about its contents."""

import re

SOURCE = {"source", "src", "from", "start", "origin"}
TARGET = {"target", "dst", "dest", "destination", "to", "end", "tgt", "trg"}
NODE = {"id", "node", "vertex", "nodeid", "name", "index", "idx"}
WEIGHT = {"weight", "weights"}
LABEL = {"label", "labels", "class", "classes", "target"}
LABEL_PHRASES = {"class id", "label id", "y train", "y val", "y test", "y true"}
TIME = {"time", "timestamp", "ts", "date", "datetime", "unixtime"}
EDGE_DETAIL = {
    *("rating", "score", "count", "value", "type", "relation", "predicate", "sign", "edge"),
    *("year", "month", "day"),
}
ATTRIBUTE = {
    *("attribute", "attributes", "attr", "feature", "features", "feat", "key", "variable"),
    *("word", "term", "token", "tag", "keyword"),
}
SUMS = {"total", "total:", "totals", "grand total", "sum"}
VALUE = {"value", "val", "count", "weight", "score", "tf", "tfidf", "frequency"}
# Roles that nodes of one kind play for each other.
ROLES = {
    *("follower", "followee", "followed", "following", "friend", "neighbor", "neighbour"),
    *("citing", "cited", "parent", "child", "sender", "receiver", "recipient", "caller", "callee"),
    *("head", "tail", "left", "right", "first", "second", "row", "col", "column", "other"),
    *("subject", "object"),
}
# Those of them that only a directed edge has.
ARROW_STARTS = {"follower", "citing", "sender", "caller", "head", "subject"}
ARROWS = ARROW_STARTS | {"followee", "cited", "parent", "receiver", "recipient", "callee"}
RELATION = {"relation", "relationship", "rel", "predicate", "type", "etype", "kind", "label"}
COMMON = {
    *("user", "item", "group", "category", "community", "person", "author", "paper", "page"),
    *("account", "customer", "product", "movie", "gene", "protein"),
}
USUAL_ENDS = [
    *(("source", "target"), ("src", "dst"), ("dst", "src"), ("subject", "object")),
    *(("head", "tail"), ("start id", "end id"), ("from id", "to id"), ("source id", "target id")),
]
KNOWN = SOURCE | TARGET | NODE | WEIGHT | LABEL | TIME | EDGE_DETAIL | ROLES | COMMON | ATTRIBUTE


def words(name: str) -> list[str]:
    """`FromNodeId` and `from_node_id_2` both give from, node, id."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_known(name: str) -> bool:
    found = [word for word in words(name) if len(word) > 1]
    return bool(found) and (found[-1] == "id" or all(map(_is_known_word, found)))


def _is_known_word(word: str) -> bool:
    return word in KNOWN or word.removesuffix("s") in COMMON | ROLES | ATTRIBUTE


def is_unnamed(name: str) -> bool:
    """How pandas and R head a column of row names."""
    return not name or name.startswith(("Unnamed: ", "__index_level_"))


def is_identifier(name: str) -> bool:
    found = words(name)
    return found[-1:] == ["id"] or name.lower() in NODE


def is_node(name: str) -> bool:
    return name == "u" or not (NODE | COMMON).isdisjoint(words(name))


def is_time(name: str) -> bool:
    found = words(name)
    return name.lower() in TIME or (len(found) > 1 and found[-1] in TIME - {"time"} | {"at"})


def is_label(name: str) -> bool:
    return name.lower().lstrip("_~") in LABEL or " ".join(words(name)) in LABEL_PHRASES


def is_attribute_key(name: str) -> bool:
    """Whether its cells name attributes, as in (node, attribute, value) rows."""
    found = [word for word in words(name) if word not in ("id", "name", "index", "idx")]
    return len(found) == 1 and found[0] in ATTRIBUTE and not re.search(r"\d", name)


def mentions(name: str, kind: str) -> bool:
    """Whether `userId` or `users.csv` speaks of the kind `user`."""
    own, wanted = ({word.removesuffix("s") for word in words(text)} for text in (name, kind))
    return bool(wanted) and wanted <= own


def is_weight(name: str) -> bool:
    """Neo4j's headers add the type: `weight:float`."""
    return name.lower().partition(":")[0] in WEIGHT


def is_relation(name: str) -> bool:
    found = [word for word in words(name) if word not in ("edge", "link", "id", "name")]
    return bool(found) and RELATION.issuperset(found)


def is_edge_detail(name: str) -> bool:
    """Whether it describes an edge, and so is not one of its ends."""
    found = [word for word in words(name) if word != "id"]
    return bool(found) and (WEIGHT | TIME | EDGE_DETAIL | {"label"}).issuperset(found)


def are_usual_ends(first: str, second: str) -> bool:
    """Whether they are called what most programs call a source and a target."""
    plain = (words(name.partition("(")[0]) for name in (first, second))
    return tuple(" ".join(word for word in own if word != "node") for own in plain) in USUAL_ENDS


def are_paired(first: str, second: str) -> bool:
    """Whether they differ only by a mark of their side, as `gene_a` and `gene_b` do."""
    sides = SOURCE | TARGET | ROLES
    own, other = words(first), words(second)
    is_marked = all(word in sides or len(word) == 1 for word in set(own) ^ set(other))
    return (is_marked and len(own) == len(other)) or are_usual_ends(first, second)


def node_kind(name: str) -> str:
    """`user` for `user_id`, and nothing for a name such as `source` that fits any node."""
    neutral = SOURCE | TARGET | NODE | ROLES
    return " ".join(word for word in words(name) if len(word) > 1 and word not in neutral)
