import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rasterio
from affine import Affine

import terrain_pipeline as tp


@pytest.fixture
def heights():
    """A small landscape in quarter metres, which every format holds exactly."""
    tile = tp.generate("diamond_square", size=(40, 50), seed=3, relief=200).values
    return np.round(4 * tile) / 4 + 600


@pytest.fixture
def save(tmp_path):
    """Write a raster whose first cell's corner is at `corner`, and return its path."""

    def save(values, name="dem.tif", step=(-30, 30), corner=(5e6, 5e5), set=None, **profile):
        bands = values.reshape(-1, *values.shape[-2:])
        profile = {
            "crs": "EPSG:32633",
            "transform": Affine(step[1], 0, corner[1], 0, step[0], corner[0]),
            **dict(zip(("count", "height", "width"), bands.shape, strict=True)),
        } | profile
        with rasterio.open(tmp_path / name, "w", dtype=bands.dtype, **profile) as dataset:
            for key, value in (set or {}).items():
                setattr(dataset, key, (value,))
            dataset.write(bands)
        return tmp_path / name

    return save


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0].rpartition("/")[2]
        server.requests.append((self.path, dict(self.headers)))
        fault = server.faults[name].pop(0) if server.faults.get(name) else None
        path = server.folder / name
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault or 404)
            return
        content = b"<html>Sign in</html>" if fault == "page" else path.read_bytes()
        if wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            size, content = len(content), content[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(content) - 1}/{size}")
        else:
            self.send_response(200)
        if fault != "cut with no length":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if "cut" in str(fault) else content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the test's folder. `faults` holds, by file name, how its next answers go wrong."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.faults, server.requests = tmp_path, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
