import socket

import pytest

from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store, StoreError
from rollyard.util.errors import RollyardError


async def test_objects_round_trip_and_the_first_conditional_write_wins(tmp_path):
    store, root = Store(), f"file://{tmp_path}"
    assert await store.put_if_absent(f"{root}/a/b", b"first")
    assert not await store.put_if_absent(f"{root}/a/b", b"second")
    assert await store.get(f"{root}/a/b") == b"first"
    assert [uri async for uri in store.list(root)] == [f"{root}/a/b"]
    assert await store.folders(root) == {"a"}
    with pytest.raises(NotFound):
        await store.get(f"{root}/missing")


async def test_a_store_that_is_down_is_not_taken_for_an_empty_one():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        store = Store({"endpoint": endpoint, "access_key_id": "dummy", "secret_access_key": "dummy"})
        with pytest.raises(StoreError, match="cannot read s3://bucket/key"):
            await store.find("s3://bucket/key")


async def test_a_path_is_not_a_uri():
    with pytest.raises(RollyardError, match="s3://BUCKET"):
        await Store().get("bucket/key")


@pytest.mark.parametrize(
    ("uri", "under"),
    [
        ("s3://b/data", True),
        ("s3://b/data/set/", True),
        ("s3://b/data-other", False),
        ("s3://b/data/../other", False),
        ("s3://b/data/%2e%2e/other", False),
        ("s3://b/data//set", False),
        ("s3://b/data/set\t", False),
        ("gs://b/data/set", False),
    ],
)
def test_a_prefix_holds_only_what_lies_below_it(uri, under):
    assert layout.is_under(uri, "s3://b/data/") is under
