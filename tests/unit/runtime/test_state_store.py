"""A lane's store, across restarts."""

from contextlib import closing

from rocksdict import Rdict

from signoff.streams.runtime.state_store import StateStore


def test_a_store_that_is_opened_again_keeps_its_values_and_still_writes_filters(tmp_path):
    for offset, key in enumerate((b"first", b"second"), 1):
        with closing(StateStore(tmp_path / "store", "topic")) as store:
            store.put(key, b"value")
            store.reached(offset)
            store.flush()
            assert store.get(b"first") == b"value"
    with closing(Rdict(str(tmp_path / "store"))) as files:
        names = [file["name"].lstrip("/") for file in files.live_files()]
    assert len(names) >= 2
    assert all(b"fullfilter." in (tmp_path / "store" / name).read_bytes() for name in names)
