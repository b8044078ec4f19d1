"""Just enough of a W&B server, on loopback, for the real client to log to."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.history, self.artifacts, self.up = {}, {}, [], True
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, operation, variables):
        project = {"id": "p", "name": "rlx", "entity": {"id": "e", "name": "team"}}
        match operation:
            case "UpsertBucket":
                run = self.runs.setdefault(variables.get("name") or variables["id"], {})
                run |= {key: value for key, value in variables.items() if value is not None}
                bucket = {"id": run["name"], "name": run["name"], "project": project}
                return {"upsertBucket": {"bucket": bucket, "inserted": True}}
            case "RunResumeStatus":
                return {"model": project | {"bucket": self._resumed(variables["name"])}}
            case "CreateRunFiles":
                files = [{"name": n, "uploadUrl": f"{self.url}/up"} for n in variables["files"]]
                return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
            case "CreateArtifact":
                self.artifacts.append(variables)
                artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {}}
                return {"createArtifact": {"artifact": artifact}}
        viewer = {"id": "u", "entity": "team", "username": "user", "teams": {"edges": []}}
        return {"viewer": viewer, "project": None, "serverInfo": {"features": []}}

    def _resumed(self, name):
        if name not in self.runs:
            return None
        rows = self.history.get(name, [])
        counts = {"historyLineCount": len(rows), "logLineCount": 0, "eventsLineCount": 0}
        tails = {"historyTail": json.dumps([json.dumps(r) for r in rows[-1:]]), "eventsTail": "[]"}
        texts = {"summaryMetrics": "{}", "config": "{}", "wandbConfig": '{"t": 1}'}
        return {"id": name, "name": name, **counts, **tails, **texts}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.server.up:
            return  # hangs up
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        reply = {}
        if self.path.endswith("/graphql"):
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s*(\w*)", request["query"])[1]
            reply = {"data": self.server.answer(operation, request.get("variables") or {})}
        elif self.path.endswith("/file_stream"):
            chunk = json.loads(body).get("files", {}).get("wandb-history.jsonl", {})
            rows = self.server.history.setdefault(self.path.split("/")[-2], [])
            if chunk:
                rows[chunk["offset"] :] = map(json.loads, chunk["content"])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_PUT = do_POST

    def log_message(self, *arguments):
        pass
