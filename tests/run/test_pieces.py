"""Tables as pieces of rows: any type, any rows, and damage found where it is read."""

from pathlib import Path

import numpy as np
import pytest
import torch

from bigs2v.distributed.world import World
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.run import pieces
from bigs2v.run.encoder import Encoder
from bigs2v.support.errors import UserError
from tests.run.project import bigs2v, train


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_WEIGHTS", 120)
    monkeypatch.setattr(pieces, "CHECKED_BYTES", 64)


def written(values):
    parts = pieces.in_pieces(values, 0)
    entries = [pieces.write_piece(Path(), "table", "value", *part) for part in parts]
    return pieces.tables_of(Path(), entries[::-1], UserError)["table", "value"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("shape", [(200, 4), (200, 1), (200,), (200, 130)])
def test_any_rows_come_back_in_their_own_type(dtype, shape):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    table, rows = written(values), np.array([199, 3, -1, 3, 30, 29, 0])
    expected = values[rows]
    expected[2] = 0
    assert table.whole().dtype == table.take(rows[:0]).dtype == dtype
    assert torch.equal(table.whole(), values) and torch.equal(table.take(rows), expected)


def test_only_the_blocks_that_are_read_are_verified():
    table, file = written(torch.ones(60, 4)), Path("table.value.30.safetensors")
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    assert table.take(np.arange(58)).eq(1).all()
    for read in (table.whole, table.verify, lambda: table.take(np.array([58]))):
        with pytest.raises(UserError, match=f"{file} is damaged"):
            read()


def test_every_byte_of_a_piece_is_covered():
    table, file = written(torch.ones(9, 4)), Path("table.value.0.safetensors")
    content = file.read_bytes()
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            file.write_bytes(damaged)
            with pytest.raises(UserError, match="is damaged"):
                table.whole()


def test_a_damaged_table_is_named_and_exported_anew(capsys):
    run = train()
    (piece,) = run.checkpoints.glob("*/encoder.far.0.safetensors")
    whole = piece.read_bytes()
    for each in run.checkpoints.glob("*/encoder.far.*"):
        each.write_bytes(each.read_bytes()[:-1])
    with pytest.raises(SystemExit):
        bigs2v("infer run=mine edges=edges.csv again=[n1,n2] out=new.parquet")
    encoder = piece.with_name("encoder.safetensors")
    assert f"is damaged: delete {encoder}, and bigs2v train" in capsys.readouterr().err
    encoder.unlink()
    train()
    assert piece.read_bytes() == whole


@pytest.mark.parametrize(("before", "after"), [("adam", "rmsprop"), ("rmsprop", "adam")])
def test_second_moments_pass_between_optimisers(before, after):
    encoder = Encoder.of(train(f"recipe.optimiser={before}", "precision=fp32"))
    found = {}
    for optimiser in (before, after):
        model = Autoencoder(encoder.architecture, World(), torch.float32, optimiser)
        encoder.checkpoint.load(model.weights, {})
        found[optimiser] = model.weights["structure_output"].state()["square"]
    assert found["rmsprop"].shape[1] == 1 < found["adam"].shape[1] and found[after].any()
    torch.testing.assert_close(found["adam"].mean(1), found["rmsprop"][:, 0], rtol=1e-5, atol=0)
