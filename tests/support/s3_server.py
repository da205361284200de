"""A scripted S3 server on loopback, for the faults that a real one cannot be made to show."""

import contextlib
import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rollyard.storage.store import Store


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.requests.append((self.command, self.headers.get("range")))
        if server.errors:
            status, code = server.errors.pop(0)
            return self._answer(status, f"<Error><Code>{code}</Code></Error>".encode())
        if "list-type" in self.path:
            return self._answer(200, b"<ListBucketResult></ListBucketResult>")
        if self.command == "PUT":
            if self.headers.get("if-none-match") and self.path in server.objects and server.conditional:
                return self._answer(412)
            server.objects[self.path] = body
            return self._answer(200, etag='"new"')
        if (data := server.objects.get(self.path)) is None:
            return self._answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
        etag = f'"{hashlib.sha256(data).hexdigest()}"'
        if not (asked := self.headers.get("range")):
            return self._answer(200, data, etag=etag)
        start = int(asked.removeprefix("bytes=").partition("-")[0])
        span = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return self._answer(206, data[start:], etag=etag, content_range=span)

    do_GET = do_HEAD = do_PUT = _serve

    def _answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"content_length": len(body), "connection": "close", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.send_header("last-modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        self.end_headers()
        sent = b"" if self.command == "HEAD" else body[: self.server.cut_after]
        for start in range(0, len(sent), 1000):
            self.wfile.write(sent[start : start + 1000])
            time.sleep(self.server.pause)

    def log_message(self, *_):
        pass


class ScriptedS3(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.requests = {}, []
        self.errors = []  # a status and a code for each of the next requests
        self.conditional = True
        self.cut_after = None  # bytes of each body
        self.pause = 0  # seconds after every 1,000 bytes

    def store(self, **options):
        endpoint = f"http://127.0.0.1:{self.server_port}"
        return Store({"endpoint": endpoint, "access_key_id": "dummy", "secret_access_key": "dummy"} | options)


@contextlib.contextmanager
def scripted_s3():
    with ScriptedS3() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
