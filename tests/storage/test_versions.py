"""What earlier code stored is read or built again, and what later code stored is refused."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from counterfoil.auditing.replay import Replay
from counterfoil.auditing.source import reading
from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.ledger.book import Book
from counterfoil.ledger.cache import Cache, Draft
from counterfoil.log import seals
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.running.projecting import rebuild
from counterfoil_events.event import EVENT_TYPES, class_of
from counterfoil_projections.folding import ALL_PROJECTORS, open_tables
from counterfoil_projections.listing import Search

KEPT = sorted(Path(__file__).parents[1].glob("fixtures/log-*.db"))
STANDING = {
    **dict.fromkeys(["settled", "held"], ("settled", "executed")),
    **dict.fromkeys(["failed", "doubted"], ("claimed", "unknown")),
    **{status: (status, None) for status in ("rejected", "withdrawn", "refused", "expired")},
    "forestalled": ("withdrawn", None),
    "stopped": ("released", "not_executed"),
}


def change(file, sql):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(sql)


def test_the_kept_logs_hold_every_type_and_are_lawful_and_fill_a_cache():
    types = set()

    async def replay(file):
        async with reading(file) as (log, ledger):
            replay = Replay(log, ledger)
            replay.on_batch = lambda _, batch, events: types.update(map(class_of, batch.values))
            found = await replay.run(await replay.ends())
            assert (found.unlawful, found.void_records) == ([], 0)
            for number in range(1, ledger.partitions):
                with closing(Cache(":memory:", ledger.ledger)) as cache:
                    book = Book(cache, ledger.ledger, number)
                    async for batch in seals.Reader(ledger, number, 0).catch_up(log):
                        book.replay(batch)
                    book.checkpoint()
                    assert cache.end == await log.end(number)

    for file in KEPT:
        asyncio.run(replay(file))
    assert types == set(EVENT_TYPES.values()), "for a new type, keep one more log: see tests/fixtures/make_log.py"


def test_the_first_kept_log_opens_as_a_data_folder_and_means_what_it_meant(tmp_path):
    shutil.copy(KEPT[0], tmp_path / "log.db")
    asyncio.run(rebuild(ALL_PROJECTORS, folder := Folder(tmp_path), None))
    with closing(open_tables("outcomes", folder.tables("outcomes"))) as listing:
        actions = listing.search(Search(), None).items
    assert {each.key: (each.status, each.outcome) for each in actions if not each.compensates} == STANDING


@pytest.mark.parametrize("read_only", [False, True])
def test_a_newer_log_is_refused_untouched(tmp_path, read_only):
    change(file := tmp_path / "log.db", "PRAGMA user_version = 2")
    before = file.read_bytes()
    with pytest.raises(SetupError, match="has format 2, and this version reads 1"):
        EmbeddedLog(file, read_only=read_only)
    assert file.read_bytes() == before


@pytest.mark.parametrize(("text", "said"), [(json.dumps({"version": 2}), "has format 2"), ("{", "is damaged")])
def test_a_newer_or_damaged_folder_is_refused_untouched(tmp_path, text, said):
    (tmp_path / "ledger.json").write_text(text)
    with pytest.raises(SetupError, match=said):
        Folder(tmp_path)
    assert [each.name for each in tmp_path.iterdir()] == ["ledger.json"]


@pytest.mark.parametrize("version", [0, 99])
def test_a_cache_of_another_version_starts_empty_but_for_a_loss(tmp_path, version):
    with closing(Cache(file := tmp_path / "1.db", "ledger")) as cache:
        cache.store(Draft(marks={"lost": "3 records", "other": "x"}, open={"act_1": True}), 7, "seal")
    with closing(Cache(file, "ledger")) as cache:
        assert cache.end == 7
    change(file, f"PRAGMA user_version = {version}; ALTER TABLE open RENAME id TO gone")
    with closing(Cache(file, "ledger")) as cache:
        assert (cache.end, cache.open_ids(), cache.marked("other"), cache.marked("lost")) == (0, [], None, "3 records")
