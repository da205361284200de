"""A small MCP server with one tool, `stamp`, which leaves a file in /tmp. It needs only Python.

With no argument it serves stdio. With a port it serves /mcp and /sse, to requests that have the header X-Key.
"""

import json
import queue
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOL = {"name": "stamp", "description": "Stamps.", "inputSchema": {"type": "object", "properties": {}}}
EVENTS = queue.Queue()


def answer(request, transport):
    """The reply's text, or None for a notification."""
    if "id" not in request:
        return None
    if request["method"] == "tools/call":
        Path(f"/tmp/stamp-{transport}").touch()
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stamps", "version": "1"},
        },
        "ping": {},
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": "Stamped."}]},
    }
    unknown = {"error": {"code": -32601, "message": "no such method"}}
    outcome = {"result": results[request["method"]]} if request["method"] in results else unknown
    return json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/sse":
            return self.reply(405)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        while True:
            self.wfile.write(f"event: message\ndata: {EVENTS.get()}\n\n".encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["X-Key"] != "open sesame":
            return self.reply(403)
        text = answer(request, "http" if self.path == "/mcp" else "sse")
        if text and self.path == "/mcp":
            return self.reply(200, text.encode())
        if text:
            EVENTS.put(text)
        return self.reply(202)

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    if sys.argv[1:]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    for line in sys.stdin:
        if text := answer(json.loads(line), "stdio"):
            print(text, flush=True)
