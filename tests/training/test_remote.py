import pickle
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import terrain_pipeline as tp
from tests.sweeps import sweep
from tests.training.batches import assert_same, everything, joined
from tests.training.test_damage import DAMAGE, NAME, TILE


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        name, _, query = self.path.partition("?")
        path = server.folder / name.lstrip("/")
        if query != server.query or self.headers["X-Token"] != server.token:
            return self.send_error(403)
        if not path.is_file():
            return self.send_error(404)
        data = path.read_bytes()
        span = server.ranged and re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")
        if span:
            first, last = span.groups()
            data = data[int(first) : int(last) + 1] if first else data[-int(last) :]
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        server.sent += len(data)
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(folder, ranged=True, query="", token=None):
    with Server(("127.0.0.1", 0), Files) as server:
        vars(server).update(folder=folder, ranged=ranged, query=query, token=token, sent=0)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranged", [True, False])
@pytest.mark.parametrize("ending", ["", "/terrain.zarr/"])
def test_a_served_run_gives_the_local_batches(grid, ranged, ending):
    with serving(grid, ranged) as server:
        remote = pickle.loads(pickle.dumps(tp.TerrainDataset(server.url + ending, "test")))
        assert_same(joined(remote.batches(9)), joined(tp.TerrainDataset(grid, "test").batches(9)))


@pytest.mark.parametrize("settings", [{"compression": "lz4"}, {"store_elevation": False}])
def test_compressed_and_regenerated_tiles_are_served_too(tmp_path, settings):
    run = sweep(tmp_path, **settings).folder.path
    with serving(run) as server:
        assert_same(everything(tp.TerrainDataset(server.url)), everything(tp.TerrainDataset(run)))


def test_a_file_system_without_async_works(grid):
    assert_same(tp.TerrainDataset(grid.as_uri())[7], tp.TerrainDataset(grid)[7])


def test_only_the_tiles_asked_for_are_downloaded(grid):
    with serving(grid) as server:
        dataset = tp.TerrainDataset(server.url)
        dataset[0], dataset[1]
        before = server.sent
        dataset.__getitems__([5, 30])
        assert server.sent - before == 2 * (4 * 33**2 + 4)


@pytest.mark.parametrize("ranged", [True, False])
@pytest.mark.parametrize("damage", DAMAGE)
def test_remote_damage_names_the_tile(copy, damage, ranged):
    DAMAGE[damage](copy)
    with serving(copy.parent, ranged) as server, pytest.raises(OSError, match=NAME):
        tp.TerrainDataset(server.url).__getitems__([0, TILE])


def test_a_remote_rebuild_is_noticed(tmp_path):
    with serving(sweep(tmp_path).folder.path) as server:
        dataset = tp.TerrainDataset(server.url)
        sweep(tmp_path, relief=7, replace=True)
        with pytest.raises(OSError, match="was rebuilt"):
            dataset[0]


def test_signatures_and_headers_are_sent_and_never_shown(grid):
    with serving(grid, query="sig=secret", token="key") as server:
        url = f"{server.url}?sig=secret"
        dataset = tp.TerrainDataset(url, storage_options={"headers": {"X-Token": "key"}})
        assert dataset[2]["seed"] == 2
        with pytest.raises(OSError, match="status 403") as refusal:
            tp.TerrainDataset(url.replace("://", "://me:secret@"))
    assert "secret" not in f"{refusal.value} {dataset}"


def test_an_address_with_no_dataset_says_so(grid, tmp_path):
    shutil.copytree(grid / "terrain.zarr/seed", tmp_path / "other.zarr")
    with serving(tmp_path) as server:
        for ending in ("", "/other.zarr"):
            with pytest.raises(OSError, match="is not a terrain dataset"):
                tp.TerrainDataset(server.url + ending)


def test_an_unknown_protocol_is_named():
    with pytest.raises(ValueError, match=r"nowhere://run.* cannot be opened"):
        tp.TerrainDataset("nowhere://run")


def test_forked_workers_read_after_their_parent_has(grid, torch):
    with serving(grid) as server:
        dataset = tp.TerrainDataset(server.url, "test")
        expected = everything(dataset)
        options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
        assert_same(joined(torch.utils.data.DataLoader(dataset, 8, **options)), expected)
        assert_same(everything(dataset), expected)
