-- jobs.sqlite as format 2 left it after a crash. Never change this file.
PRAGMA application_id = 1719169651;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE checkpoint (seq INTEGER NOT NULL, state BLOB NOT NULL);
CREATE TABLE events (seq INTEGER PRIMARY KEY, timestamp REAL NOT NULL, name TEXT NOT NULL, context TEXT NOT NULL, attachment TEXT);
INSERT INTO "events" VALUES(1,1.79856578591978192322e+09,'submit','{"cc": "", "userid": 0, "mode": "detached", "stdin": false, "id": 1}','{"version": 1, "resources": [{"type": "slot", "count": 1, "label": "task", "with": [{"type": "core", "count": 1}]}], "tasks": [{"command": ["sh", "-c", "true"], "slot": "task", "count": {"per_slot": 1}}], "attributes": {"system": {"duration": 0.0, "cwd": "/tmp", "environment": {"PATH": "/usr/bin:/bin", "TOKEN": "s\udcffcret"}}}}');
INSERT INTO "events" VALUES(2,1.79856578609225916864e+09,'alloc','{"id": 1}','{"version": 1, "execution": {"R_lite": [{"rank": "0", "children": {"core": "0"}}], "starttime": 1798565786.092023, "expiration": 0.0, "nodelist": ["n0"], "nslots": 1}}');
INSERT INTO "events" VALUES(3,1.79856578610208487504e+09,'finish','{"id": 1, "state": "completed", "reason": "", "status": 0}',NULL);
INSERT INTO "events" VALUES(4,1.79856578610911083224e+09,'submit','{"cc": "", "userid": 0, "mode": "detached", "stdin": false, "id": 2}','{"version": 1, "resources": [{"type": "slot", "count": 1, "label": "task", "with": [{"type": "core", "count": 1}]}], "tasks": [{"command": ["sh", "-c", "exit 3"], "slot": "task", "count": {"per_slot": 1}}], "attributes": {"system": {"duration": 0.0, "cwd": "/tmp", "environment": {"PATH": "/usr/bin:/bin", "TOKEN": "s\udcffcret"}}}}');
INSERT INTO "events" VALUES(5,1.79856578611319804185e+09,'alloc','{"id": 2}','{"version": 1, "execution": {"R_lite": [{"rank": "0", "children": {"core": "0"}}], "starttime": 1798565786.1130068, "expiration": 0.0, "nodelist": ["n0"], "nslots": 1}}');
INSERT INTO "events" VALUES(6,1.79856578612082695966e+09,'finish','{"id": 2, "state": "failed", "reason": "exit status 3", "status": 3}',NULL);
INSERT INTO "events" VALUES(7,1.79856578840060257916e+09,'submit','{"cc": "", "userid": 0, "mode": "detached", "stdin": false, "id": 3}','{"version": 1, "resources": [{"type": "slot", "count": 1, "label": "task", "with": [{"type": "core", "count": 1}]}], "tasks": [{"command": ["sh", "-c", "test \"$TOKEN\""], "slot": "task", "count": {"per_slot": 1}}], "attributes": {"system": {"duration": 0.0, "cwd": "/tmp", "environment": {"PATH": "/usr/bin:/bin", "TOKEN": "s\udcffcret"}}}}');
CREATE TABLE meta (epoch TEXT NOT NULL, reserved INTEGER NOT NULL);
INSERT INTO "meta" VALUES('23201303977fac9f661327deebb094bb',0);
COMMIT;
