"""One contract for the projectors' tables, on SQLite and on PostgreSQL."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from secrets import token_hex

import pytest

from counterfoil.auditing.source import reading
from counterfoil.projector.notary import Notary
from counterfoil.projector.projector import Projector
from counterfoil_projections import tables as module
from counterfoil_projections.database import TablesUnavailable
from counterfoil_projections.feed import Entry
from counterfoil_projections.folding import ALL_PROJECTORS, open_tables
from counterfoil_projections.listing import Search, Viewer
from counterfoil_projections.notary import NotaryTables, Tree
from counterfoil_projections.postgres import Postgres, settings_of
from counterfoil_projections.request import RequestLayer
from counterfoil_projections.tables import Overtaken, Position

pytestmark = pytest.mark.xdist_group("storage")
LOG = Path(__file__).parents[1] / "fixtures/log-1.db"
ONE, TWO = {1: Position(1, "seal", 1)}, {1: Position(2**40, "later", 2**40)}


def tables_in(store, name):
    return NotaryTables(store) if name == "notary" else open_tables(name, store)


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, tmp_path):
    url = request.getfixturevalue("postgres").url if request.param == "postgres" else None
    ours = token_hex(8)

    def connect(name="request", ledger=ours):
        store = Postgres(url, ledger, name) if url else tmp_path / f"{ledger}-{name}.db"
        return stack.enter_context(closing(tables_in(store, name)))

    with ExitStack() as stack:
        yield connect


def project(tables):
    """The ids that it publishes."""
    sent = []

    async def publish(notices):
        sent.extend(json.loads(value)["id"] for _, value in notices)

    async def run():
        async with reading(LOG) as (log, ledger):
            notary = tables.name == "notary"
            await (Notary(tables, ledger, log) if notary else Projector(tables, ledger, log, publish)).catch_up()

    asyncio.run(run())
    return sent


def contents(tables):
    return tables.select(f"SELECT * FROM {tables.name} ORDER BY id"), tables.positions()


@pytest.mark.parametrize("name", ALL_PROJECTORS)
def test_every_type_of_event_gives_the_same_rows(connect, name):
    with closing(tables_in(":memory:", name)) as expected:
        assert project(tables := connect(name)) == project(expected)
        assert contents(tables) == contents(expected)
        assert all(contents(tables))


def test_searches_the_feed_and_the_trees_find_each_action(connect):
    project(listing := connect("outcomes"))
    project(notary := connect("notary"))
    everything = listing.search(Search(), None).items
    first = listing.search(Search(limit=3), None)
    assert first.items + listing.search(Search(after=first.next), None).items == everything
    assert [each.key for each in listing.search(Search(status="rejected"), None).items] == ["rejected"]
    assert listing.search(Search(key="%s ? ' %"), None).items == []
    assert listing.search(Search(), Viewer("a stranger", [], [], [])).items == []

    start = dict.fromkeys(listing.positions(), 0)
    rows, _ = listing.read(start, dict.fromkeys(start, 10**6), "TRUE", [])
    with notary.transaction():
        for action in everything:
            assert any(action.id in event for *_, event in rows)
            assert any(Tree(notary, part).tagged(action.id) for part in start)


def test_any_text_is_kept_and_sorts_by_its_bytes(connect):
    tables, ids = connect(), ["-z", "B", "_", "a", "é"]
    documents = {id: RequestLayer(detail="\0 \\u0000 ' %s ? 🧾") for id in ids}
    tables.save("ledger", documents, {}, TWO)
    assert tables.load([*ids, "\0"]) == (documents, TWO)
    assert [id for id, _ in contents(tables)[0]] == ids


def test_a_nul_in_a_column_is_stored_and_told_apart(connect):
    feed = connect("outcomes")
    entries = [Entry(1, n, "{}", tool=tool) for n, tool in enumerate(["a", "a\0", "a\1\2"], 1)]
    feed.save("ledger", {}, {}, TWO, feed.appending(entries))
    assert feed.read({1: 0}, {1: 9}, "tool = ?", ["a\0"])[0] == [(1, 2, "{}")]


def test_rows_and_position_change_together_or_not_at_all(connect):
    tables = connect()
    with pytest.raises(Exception, match=r"no such table|cannot be used") as failure:
        tables.save("ledger", {"a": RequestLayer()}, {}, ONE, ("INSERT INTO nowhere VALUES (?)", [[1]]))
    assert "nowhere" in getattr(failure.value, "cause", str(failure.value))
    assert connect().load(["a"]) == ({}, {})


def test_of_writers_that_race_one_wins(connect):
    def save(number):
        try:
            connect().save("ledger", {str(number): RequestLayer()}, {}, ONE)
        except Overtaken:
            return []
        return [str(number)]

    connect("outcomes").positions()
    connect().positions()
    with ThreadPoolExecutor(4) as pool:
        [winner] = [id for ids in pool.map(save, range(4)) for id in ids]
    assert list(connect().load("0123")[0]) == [winner]


def test_a_reader_sees_one_moment(connect):
    reader, writer = connect(), connect()
    writer.save("ledger", {}, {}, ONE)
    with reader.transaction():
        assert reader.positions() == ONE
        writer.save("ledger", {}, ONE, TWO)
        assert reader.positions() == ONE
    assert reader.positions() == TWO


def test_two_ledgers_leave_each_others_tables_alone(connect):
    ours, theirs = connect(), connect(ledger=token_hex(8))
    ours.save("ours", {"a": RequestLayer()}, {}, ONE)
    project(theirs)
    theirs.clear()
    assert ours.load(["a"]) == ({"a": RequestLayer()}, ONE)


@pytest.mark.parametrize("age", ["DROP TABLE outcomes_version", "UPDATE outcomes_version SET version = 99"])
def test_tables_of_another_version_are_built_again_and_publish_nothing_twice(connect, age):
    old = connect("outcomes")
    assert project(old)
    expected = contents(old)
    for statement in "ALTER TABLE outcomes ADD COLUMN gone TEXT", "UPDATE outcomes SET doc = 'unreadable'", age:
        old.select(statement)
    assert project(tables := connect("outcomes")) == []
    assert contents(tables) == expected


def test_a_projector_stops_writing_once_another_version_has_its_tables(connect, monkeypatch):
    (old := connect()).positions()
    with monkeypatch.context() as patch:
        patch.setattr(module, "VERSION", module.VERSION + 1)
        connect().positions()
    with pytest.raises(TablesUnavailable):
        old.save("ledger", {}, {}, ONE)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:open@sesame@127.0.0.1/db",
        "postgresql://me:open/sesame@127.0.0.1/db",
        "postgresql://me:%sesame@127.0.0.1/db",
        "postgresql://me:sesame/db",
        "mysql://me:sesame@127.0.0.1/db",
    ],
)
def test_a_url_that_could_show_its_password_is_refused_without_it(url):
    with pytest.raises(ValueError, match="write it as") as refusal:
        settings_of(url)
    assert "sesame" not in str(refusal.value)
    assert refusal.value.__context__ is None


def test_a_wrong_password_is_named_and_not_shown(postgres):
    store = Postgres(postgres.url.replace(postgres.password, "sesame"), "ledger", "request")
    with closing(open_tables("request", store)) as tables, pytest.raises(TablesUnavailable) as failure:
        tables.positions()
    assert "password authentication failed" in failure.value.cause
    assert "sesame" not in failure.value.cause


def test_emptying_a_file_does_not_write_it_all_again(tmp_path):
    with closing(NotaryTables(tmp_path / "tables.db")) as tables:
        tables.save("ledger", {str(number): ["x" * 100_000] for number in range(50)}, {}, {})
        tables.select("PRAGMA wal_checkpoint(TRUNCATE)")
        tables.clear()
        assert (tmp_path / "tables.db-wal").stat().st_size < 500_000
