-- pool.sqlite as format 2 left it after a crash. Never change this file.
PRAGMA application_id = 1719169651;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE checkpoint (seq INTEGER NOT NULL, state BLOB NOT NULL);
INSERT INTO "checkpoint" VALUES(2000,X'81A46A736F6EDA01247B226C6561736573223A205B7B226B6579223A20226561726C79222C20226974656D73223A207B22626F617264223A205B226231225D7D2C2022686F6C646572223A2022616C696365222C20226A6F62223A20302C202274746C223A2038363430302E302C202266656E6365223A20312C2022745F6772616E74223A20313739383536353738362E313234343033327D2C207B226B6579223A20226B393939222C20226974656D73223A207B226C6963223A205B2230225D7D2C2022686F6C646572223A2022616C696365222C20226A6F62223A20302C202274746C223A2038363430302E302C202266656E6365223A20323030302C2022745F6772616E74223A20313739383536353738382E333435373736367D5D2C20226C6F616E73223A207B7D7D');
CREATE TABLE events (seq INTEGER PRIMARY KEY, timestamp REAL NOT NULL, name TEXT NOT NULL, context TEXT NOT NULL, attachment TEXT);
INSERT INTO "events" VALUES(2001,1.79856578834790420537e+09,'release','{"key": "k999"}',NULL);
INSERT INTO "events" VALUES(2002,1.79856578834911656379e+09,'grant','{"key": "late", "items": {"lic": ["0", "1"]}, "holder": "alice", "job": 0, "ttl": 86400.0}',NULL);
INSERT INTO "events" VALUES(2003,1.79856578835010147096e+09,'loan','{"claim": "ec2a51091275b50b", "pool": "rig", "spelled": "rig", "provider": [{"acquire": ["/bin/sh", "-c", "echo r1"], "release": ["/bin/sh", "-c", "true"]}, {}, 30.0, 600.0, 10.0, 120.0, 30.0, 30.0], "item": "", "ready": false, "owed": true}',NULL);
INSERT INTO "events" VALUES(2004,1.79856578839218068117e+09,'loan','{"claim": "ec2a51091275b50b", "pool": "rig", "spelled": "rig", "provider": [{"acquire": ["/bin/sh", "-c", "echo r1"], "release": ["/bin/sh", "-c", "true"]}, {}, 30.0, 600.0, 10.0, 120.0, 30.0, 30.0], "item": "r1", "ready": false, "owed": true}',NULL);
INSERT INTO "events" VALUES(2005,1.79856578839248085026e+09,'loan','{"claim": "ec2a51091275b50b", "pool": "rig", "spelled": "rig", "provider": [{"acquire": ["/bin/sh", "-c", "echo r1"], "release": ["/bin/sh", "-c", "true"]}, {}, 30.0, 600.0, 10.0, 120.0, 30.0, 30.0], "item": "r1", "ready": true, "owed": true}',NULL);
INSERT INTO "events" VALUES(2006,1.79856578839674186706e+09,'grant','{"key": "lent", "items": {"rig": ["r1"]}, "holder": "alice", "job": 0, "ttl": 86400.0}',NULL);
CREATE TABLE meta (epoch TEXT NOT NULL, reserved INTEGER NOT NULL);
INSERT INTO "meta" VALUES('66ce6c840e94a3b18b7c446994dbef52',0);
COMMIT;
