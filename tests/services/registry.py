"""A stand-in that speaks the Schema Registry's HTTP interface, on loopback."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


def record(name, **fields):
    members = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def page(schema, *references, kind="AVRO"):
    is_proto = kind == "PROTOBUF"
    text = base64.b64encode(schema.SerializeToString()).decode() if is_proto else json.dumps(schema)
    referred = [{"name": name, "subject": name, "version": 1} for name in references]
    return {"schema": text, "schemaType": kind, "references": referred, "id": 5, "version": 1}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.server.asked.append(path)
        page = self.server.pages.get(path)
        status, body = (200, page) if page else (404, {"error_code": 40403, "message": "not found"})
        if "PROTOBUF" in str(page) and "format=serialized" not in query:
            body = page | {"schema": 'syntax = "proto3";'}
        if path.startswith(self.server.forbidden):
            status, body = 403, {"error_code": 40301, "message": "denied"}
        if self.server.is_down:
            status, body = 501, {"error_code": 50001, "message": "down"}
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hush").decode():
            status, body = 401, {"error_code": 401, "message": "unauthorized"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(pages):
    """A server of `pages`, by their paths. Set its `is_down` or `forbidden` to make it fail."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.pages, server.is_down, server.asked, server.forbidden = pages, False, [], ()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def options_for(server, password="hush"):
    return [
        f"kafka.schema_registry.url=http://127.0.0.1:{server.server_port}",
        "kafka.schema_registry.username=me",
        f"kafka.schema_registry.password={password}",
    ]
