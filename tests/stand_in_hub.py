"""Just enough of the Hub's HTTP interface, on loopback, for the real client to push and load."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_standInToken"


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.failures = {}, {}, {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_repo(self, name, files=None, private=False):
        return self.repos.setdefault(name, {"private": private, "files": files or {}, "commits": 0})


def _sha(content):
    return hashlib.sha1(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, content=b"", **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def route(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for part, status in hub.failures.items():
            if part in path:
                return self.reply(status, {"error": "refused by the stand-in"})
        if path.startswith("/blobs/"):
            hub.blobs[path[7:]] = body
            return self.reply(200)
        if path == "/api/validate-yaml":
            return self.reply(200, {"errors": [], "warnings": []})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply(401, {"error": "Invalid credentials"})
        if path == "/api/whoami-v2":
            return self.reply(200, {"name": "me", "orgs": [], "auth": {"accessToken": {"role": "write"}}})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization'] or 'me'}/{asked['name']}"
            hub.add_repo(name, private=asked.get("private") or asked.get("visibility") == "private")
            return self.reply(200, {"url": f"{hub.url}/{name}"})
        match = re.fullmatch(
            r"/(?:api/models/|api/datasets/|datasets/)?([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)(?:/[^/]+/?(.*))?)?", path
        )
        if not match or match[1] not in hub.repos:
            return self.reply(404, X_Error_Code="RepoNotFound")
        return self.in_repo(match[1], match[2], match[3], body)

    def in_repo(self, name, action, file, body):
        hub, repo = self.server, self.server.repos[name]
        files, commit = repo["files"], _sha(repr(repo).encode())
        entries = [{"type": "file", "path": path, "size": len(data), "oid": _sha(data)} for path, data in files.items()]
        folders = {path[:at] for path in files for at, letter in enumerate(path) if letter == "/"}
        entries += [{"type": "directory", "path": path, "oid": _sha(path.encode())} for path in folders]
        if action in (None, "revision"):
            return self.reply(200, {"id": name, "sha": commit, "siblings": [{"rfilename": path} for path in files]})
        if action == "resolve" and file in files:
            first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-")).groups()
            content = files[file][int(first) : int(last) + 1 if last else None]
            return self.reply(
                206 if "Range" in self.headers else 200, content, ETag=_sha(files[file]), X_Repo_Commit=commit
            )
        if action == "tree" and (not file or file in folders):
            deep = "recursive=true" in self.path.lower()
            below = [
                e for e in entries if (e["path"].startswith(file) if deep else e["path"].rpartition("/")[0] == file)
            ]
            return self.reply(200, below)
        if action == "paths-info":
            return self.reply(200, [entry for entry in entries if entry["path"] in parse_qs(body.decode())["paths"]])
        if action == "preupload":
            paths = [entry["path"] for entry in json.loads(body)["files"]]
            modes = ["lfs" if path.endswith((".safetensors", ".wav")) else "regular" for path in paths]
            return self.reply(
                200, {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in zip(paths, modes)]}
            )
        if action == "info":
            objects = json.loads(body)["objects"]
            uploads = [{**blob, "actions": {"upload": {"href": f"{hub.url}/blobs/{blob['oid']}"}}} for blob in objects]
            return self.reply(200, {"objects": uploads})
        if action == "commit":
            for line in map(json.loads, body.splitlines()[1:]):
                value = line["value"]
                files[value["path"]] = hub.blobs[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
            repo["commits"] += 1
            return self.reply(200, {"commitUrl": f"{hub.url}/{name}/commit/{commit}", "commitOid": commit})
        return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    do_GET = do_HEAD = do_POST = do_PUT = route
