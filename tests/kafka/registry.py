"""A stand-in for a schema registry, on 127.0.0.1. It checks no compatibility."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Registry(contextlib.AbstractContextManager):
    def __init__(self):
        self.schemas, self.subjects = [], {}  # an id is a place in `schemas`, from 1
        self.refusal = None  # a status and an error code, for every request
        registry = self

        class Requests(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path = list(map(unquote, urlsplit(self.path).path.strip("/").split("/")))
                status, answer = registry._answer(path, body and json.loads(body))
                self.send_response(status)
                self.send_header("Content-Length", len(data := json.dumps(answer).encode()))
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Requests)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def add(self, subject, definition, references=()):
        entry = {"schema": json.dumps(definition), "references": list(references)}
        if entry not in self.schemas:
            self.schemas.append(entry)
        number, versions = self.schemas.index(entry) + 1, self.subjects.setdefault(subject, [])
        versions += [] if number in versions else [number]
        return number

    def _answer(self, path, body):
        def error(status, code):
            return status, {"error_code": code, "message": f"error {code}"}

        if self.refusal:
            return error(*self.refusal)
        match path:
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", _]:
                return error(404, 40403)
            case ["subjects", subject, "versions"] if body:
                number = self.add(subject, json.loads(body["schema"]), body.get("references", ()))
                return 200, {"id": number}
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                version = len(self.subjects[subject]) if version == "latest" else int(version)
                number = self.subjects[subject][version - 1]
                place = {"subject": subject, "version": version, "id": number}
                return 200, self.schemas[number - 1] | place
        return error(404, 40401)

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
