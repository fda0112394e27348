-- jobs.sqlite as format 1 left it after a crash. Never change this file.
PRAGMA application_id = 1719169651;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE checkpoint (seq INTEGER NOT NULL, state BLOB NOT NULL);
CREATE TABLE events (seq INTEGER PRIMARY KEY, timestamp REAL NOT NULL, name TEXT NOT NULL, context TEXT NOT NULL, attachment TEXT);
INSERT INTO "events" VALUES(1,1.79856587144515109059e+09,'submit','{"cc": "", "userid": 0, "mode": "detached", "stdin": false, "id": 1}','{"version": 1, "resources": [{"type": "slot", "count": 1, "label": "task", "with": [{"type": "core", "count": 1}]}], "tasks": [{"command": ["sh", "-c", "true"], "slot": "task", "count": {"per_slot": 1}}], "attributes": {"system": {"duration": 0.0, "cwd": "/tmp", "environment": {"PATH": "/usr/bin:/bin", "TOKEN": "s\udcffcret"}}}}');
INSERT INTO "events" VALUES(2,1.79856587152099251748e+09,'alloc','{"id": 1}','{"version": 1, "execution": {"R_lite": [{"rank": "0", "children": {"core": "0"}}], "starttime": 1798565871.5208051, "expiration": 0.0, "nodelist": ["n0"], "nslots": 1}}');
INSERT INTO "events" VALUES(3,1.79856587152774953846e+09,'finish','{"id": 1, "state": "completed", "reason": "", "status": 0}',NULL);
INSERT INTO "events" VALUES(4,1.79856587152996253969e+09,'submit','{"cc": "", "userid": 0, "mode": "detached", "stdin": false, "id": 2}','{"version": 1, "resources": [{"type": "slot", "count": 1, "label": "task", "with": [{"type": "core", "count": 1}]}], "tasks": [{"command": ["sh", "-c", "exit 3"], "slot": "task", "count": {"per_slot": 1}}], "attributes": {"system": {"duration": 0.0, "cwd": "/tmp", "environment": {"PATH": "/usr/bin:/bin", "TOKEN": "s\udcffcret"}}}}');
INSERT INTO "events" VALUES(5,1.79856587153186154364e+09,'alloc','{"id": 2}','{"version": 1, "execution": {"R_lite": [{"rank": "0", "children": {"core": "0"}}], "starttime": 1798565871.5317132, "expiration": 0.0, "nodelist": ["n0"], "nslots": 1}}');
INSERT INTO "events" VALUES(6,1.79856587153574109076e+09,'finish','{"id": 2, "state": "failed", "reason": "exit status 3", "status": 3}',NULL);
INSERT INTO "events" VALUES(7,1.79856587154031682018e+09,'submit','{"cc": "", "userid": 0, "mode": "detached", "stdin": false, "id": 3}','{"version": 1, "resources": [{"type": "slot", "count": 1, "label": "task", "with": [{"type": "core", "count": 1}]}], "tasks": [{"command": ["sh", "-c", "test \"$TOKEN\""], "slot": "task", "count": {"per_slot": 1}}], "attributes": {"system": {"duration": 0.0, "cwd": "/tmp", "environment": {"PATH": "/usr/bin:/bin", "TOKEN": "s\udcffcret"}}}}');
CREATE TABLE meta (epoch TEXT NOT NULL, reserved INTEGER NOT NULL);
INSERT INTO "meta" VALUES('352be8b1334e4144f24af17a4f11e23d',0);
COMMIT;
