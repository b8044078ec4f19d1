"""A stand-in on loopback for the part of Hugging Face's hub that Minari's downloader uses."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "c0" * 20


class Hub(ThreadingHTTPServer):
    """Serves `files` as the dataset repository `repository`."""

    def __init__(self, repository, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repository, self.files = repository, files
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent = 0  # bytes of the large file
        self.stall_after, self.closing = None, threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        if "/resolve/" in path:
            return self.send_file(path.partition("/resolve/")[2].partition("/")[2])
        listed = [
            {"type": "file", "path": name, "rfilename": name, "size": len(content), "oid": name}
            for name, content in hub.files.items()
        ]
        info = {"id": hub.repository, "sha": COMMIT, "siblings": listed}
        answer = [info] if path == "/api/datasets" else listed if "/tree/" in path else info
        self.answer(200, body := json.dumps(answer).encode())
        return self.wfile.write(body)

    do_HEAD = do_GET

    def send_file(self, name):
        hub = self.server
        if name not in hub.files:
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        content = hub.files[name][start:]
        headers = {"ETag": hashlib.sha1(hub.files[name]).hexdigest(), "X-Repo-Commit": COMMIT}
        self.answer(206 if start else 200, content, headers)
        if self.command == "GET":
            large = name.endswith(".hdf5")
            stalls = large and hub.stall_after is not None
            self.wfile.write(part := content[: hub.stall_after] if stalls else content)
            hub.sent += large * len(part)
            if stalls:
                hub.closing.wait()
        return None

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
