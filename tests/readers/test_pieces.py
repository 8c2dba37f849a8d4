"""However the bytes of a file are cut among tasks, its rows and their lines are the same."""

import csv
import gzip
import io
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from bigs2v.dataflow import workspace
from bigs2v.dataflow.numbering import number_texts, scatter
from bigs2v.dataflow.spill import Partitioned
from bigs2v.readers.graph import natural_order
from bigs2v.support.errors import UserError
from bigs2v.tables import arrow_table
from bigs2v.tables.delimited import pieces
from bigs2v.tables.delimited.header import Role
from bigs2v.tables.inputs import find_input
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table_formats import open_table


def rows_of(name, **keys):
    table = open_table(find_input(name, "key"), Role("attributes", True), DatasetOptions(**keys))
    blocks = table.map(
        lambda rows: zip(rows.lines, *(c.to_pylist() for c in rows.columns), strict=True)
    )
    return [row for block in blocks for row in block]


@pytest.mark.parametrize("size", [1, 7, 64, 500])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", ["utf-8", "utf-8-sig", "utf-16", "gzip"])
def test_quoted_line_breaks_cross_any_border(monkeypatch, size, newline, form):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", size)
    draw, text, expected = random.Random(size), io.StringIO(), []
    text.write("id,text\n")
    for node in range(6 if size == 1 else 40):
        cell = (
            "é" + "".join(draw.choices(['x"x', "\n", ",", "ü", "word"], k=draw.randrange(9))) + "."
        )
        expected.append((text.getvalue().count("\n") + 1, f"n{node}", cell))
        csv.writer(text, lineterminator="\n").writerow(expected[-1][1:])
    whole = text.getvalue().rstrip().replace("\n", newline)
    if form == "gzip":
        Path("t.csv.gz").write_bytes(gzip.compress(whole.encode()))
        assert rows_of("t.csv.gz") == expected
    else:
        Path("t.csv").write_bytes(whole.encode(form))
        assert rows_of("t.csv", encoding=form) == expected


def test_a_stray_quote_does_not_make_one_block_of_the_rest(monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 100)
    monkeypatch.setattr(pieces, "MAX_LINES_IN_A_CELL", 20)
    Path("t.csv").write_text('id,text\nn,5" disk\n' + "".join(f"n{n},a\n" for n in range(300)))
    table = open_table(find_input("t.csv", "key"), Role("attributes", True), DatasetOptions())
    lines = table.map(lambda rows: rows.lines)
    assert np.concatenate(lines).tolist() == list(range(2, 303))
    assert max(map(len, lines)) < 60


def test_a_fault_in_a_later_row_group_has_its_row(read, monkeypatch):
    monkeypatch.setattr(arrow_table, "CELLS_PER_BLOCK", 90)
    table = pa.table({"source": range(200), "target": range(200), "weight": [1] * 170 + [-1] * 30})
    pq.write_table(table, "e.parquet", row_group_size=13)
    with pytest.raises(UserError, match="row 171: '-1"):
        read(edges=Path("e.parquet"))


@pytest.mark.parametrize("late", ["007", "00", "-7", "+7", "7.0", "0x7", "1999999999", "9" * 20])
@pytest.mark.parametrize("line", ["{},5\n", "5,{}\n"])
def test_one_late_id_among_plain_numbers_keeps_its_spelling(read, monkeypatch, late, line):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 2000)
    plain = "".join(f"{n % 10},{n % 7}\n" for n in range(1500))
    graph = read(edges="source,target\n" + plain + line.format(late) + plain)
    assert graph.ids.to_pylist() == [*map(str, range(10)), late]


@pytest.mark.parametrize("largest", [50, 10**8, 10**12])
def test_integers_are_numbered_as_their_texts_are(largest):
    values = np.random.default_rng(0).integers(largest, size=(3, 200))
    work = workspace.IN_MEMORY
    parts = [pa.array(values[0]), pa.array(values[1].astype(str)), pa.array(values[2] % 9)]
    texts, codes = number_texts(work, [scatter(work, part) for part in parts], "")
    assert list(map(int, texts.to_pylist())) == sorted({*values[:2].ravel(), *(values[2] % 9)})
    for number, part in enumerate(parts):
        assert texts.take(codes.of_block(number)) == part.cast(pa.string())


def test_the_reads_of_an_exchange_grow_with_its_size_and_not_its_square(monkeypatch):
    monkeypatch.setattr(workspace, "MOST_PIECES", 4)
    work, count, reads, rows = workspace.IN_MEMORY, 61, [], Partitioned.rows
    groups = np.random.default_rng(0).integers(count, size=(count, 90))
    values = np.arange(groups.size).reshape(groups.shape)
    parts = [work.partition(own, count, column) for own, column in zip(groups, values, strict=True)]
    monkeypatch.setattr(Partitioned, "rows", lambda self: reads.append(1) or rows(self))
    exchange = work.exchange(parts)
    for group in range(count):
        assert exchange.gather(group)[0].tolist() == values[groups == group].tolist()
    assert len(reads) <= 3 * 4 * 64  # three passes of four reads, where one pass takes 61 × 61


def test_natural_order_holds_beyond_the_first_bytes():
    draw = random.Random(0)
    starts, ends = ["", "1234567", "9" * 252, "1" * 253, "page/é"], ["0", "1", "9", "a", "é", "\0"]
    texts = {draw.choice(starts) + "".join(draw.choices(ends, k=n % 5)) for n in range(3000)}
    expected = sorted(texts, key=lambda text: (len(text) if text.isdecimal() else 999, text))
    assert natural_order(pa.array(sorted(texts, key=lambda t: t[::-1]))).to_pylist() == expected


def test_a_flipped_bit_in_an_archive_is_found_without_a_copy(build):
    sp.save_npz("a.npz", sp.eye_array(30_000, k=1, format="csr"), compressed=False)
    assert build(edges=Path("a.npz")).nonzeros == 30_000 + 2 * 29_999
    content = bytearray(Path("a.npz").read_bytes())
    content[50_000] ^= 1
    Path("a.npz").write_bytes(content)
    with pytest.raises(UserError, match="Bad CRC"):
        build(edges=Path("a.npz"))
