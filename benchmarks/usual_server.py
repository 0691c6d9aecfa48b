"""The usual stack behind FastAPI, storing a case as durably as we do.

    API_KEY=... python -m benchmarks.usual_server FOLDER PORT

It syncs the original and its folder, then commits the case, its heat map, a worklist entry and an
audit event to SQLite. It keeps no search index or tallies, and looks for no conflicts.
"""

import hashlib
import hmac
import json
import os
import sqlite3
import sys
import threading
import uuid
from pathlib import Path

import anyio
import uvicorn
from fastapi import FastAPI, HTTPException, Request

from benchmarks.usual_stack import UsualStack

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE cases (id PRIMARY KEY, sha256 UNIQUE, received_at, header, result, heat_map);
CREATE TABLE worklist (case_id PRIMARY KEY);
CREATE TABLE audit (at, action, case_id);
"""
FACTS = ("SOPInstanceUID", "StudyInstanceUID", "AccessionNumber", "PatientID", "PatientName")


class UsualStore:
    def __init__(self, folder):
        self.stack, self.originals = UsualStack(), folder / "originals/00"
        self.originals.mkdir(parents=True)
        self.database = sqlite3.connect(folder / "cases.db", check_same_thread=False)
        self.database.executescript(SCHEMA)
        self.writer = threading.Lock()

    def submit(self, data):
        sha256 = hashlib.sha256(data).hexdigest()
        with self.writer:
            query = "SELECT result FROM cases WHERE sha256 = ?"
            if known := self.database.execute(query, [sha256]).fetchone():
                return json.loads(known[0])
        dataset, decision, heat_map = self.stack.assess(data)
        self.keep_original(sha256, data)
        case_id = str(uuid.uuid4())
        header = {keyword: str(dataset.get(keyword, "")) for keyword in FACTS}
        result = {"id": case_id, **decision, "header": header}
        row = case_id, sha256, json.dumps(header), json.dumps(result)
        with self.writer, self.database as write:
            heat = (heat_map * 255).astype("u1").tobytes()
            write.execute("INSERT INTO cases VALUES (?, ?, datetime(), ?, ?, ?)", [*row, heat])
            write.execute("INSERT INTO audit VALUES (datetime(), 'case.created', ?)", [case_id])
            if decision["decision"] == "refer":
                write.execute("INSERT INTO worklist VALUES (?)", [case_id])
        return result

    def keep_original(self, sha256, data):
        draft = self.originals / f"{sha256}.part"
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.originals / sha256)
        folder = os.open(self.originals, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)


def create_app(folder, key):
    app, store = FastAPI(), UsualStore(folder)
    # As many as we use. The default of 40 would each hold a picture in floating point.
    threads = anyio.CapacityLimiter(len(os.sched_getaffinity(0)) + 1)

    @app.get("/readyz")
    async def ready():
        return {}

    @app.post("/api/v1/cases", status_code=201)
    async def submit_case(request: Request):
        if not hmac.compare_digest(request.headers.get("authorization", ""), f"Bearer {key}"):
            raise HTTPException(401)
        return await anyio.to_thread.run_sync(store.submit, await request.body(), limiter=threads)

    return app


if __name__ == "__main__":
    app = create_app(Path(sys.argv[1]), os.environ["API_KEY"])
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
