-- A store as format 1 writes it. Never change this file: later versions must open it.
-- The checkpoint holds a drain of an absent host, and events follow it.
PRAGMA application_id = 1719169651;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE checkpoint (seq INTEGER NOT NULL, state BLOB NOT NULL);
INSERT INTO "checkpoint" VALUES(9,X'84A572616E6B73A3302D33A86E6F64656C697374A66E5B302D335DA6647261696E739286A6736F75726365A561646D696EA974696D657374616D70CB41DACB9979FA33A8A6726561736F6EAA6261642066616E0AC3A9A473746F70C2A675736572696400A56964736574A3302D3186A6736F75726365A66865616C7468A974696D657374616D70CB41DACB9979FA5EC4A6726561736F6EA7746F6F20686F74A473746F70C2A675736572696400A56964736574A3312D32A6616273656E749187A6736F75726365A561646D696EA974696D657374616D70CB41DACB9979FA0342A6726561736F6EA86C656E74206F7574A473746F70C2A675736572696400A4686F7374A4676F6E65A76F7264696E616C00');
CREATE TABLE events (seq INTEGER PRIMARY KEY, timestamp REAL NOT NULL, name TEXT NOT NULL, context TEXT NOT NULL, attachment TEXT);
INSERT INTO "events" VALUES(1,1.7982028558928568363e+09,'restart','{"ranks": "0-4", "online": "", "nodelist": "n[0-3],gone", "seq": 1}',NULL);
INSERT INTO "events" VALUES(2,1.79820285590076780319e+09,'online','{"idset": "0", "seq": 2}',NULL);
INSERT INTO "events" VALUES(3,1.79820285590076780319e+09,'resource-define','{"method": "configuration", "seq": 3}','{"version": 1, "execution": {"R_lite": [{"rank": "0-4", "children": {"core": "0-7"}}], "starttime": 0.0, "expiration": 0.0, "nodelist": ["n[0-3],gone"]}}');
INSERT INTO "events" VALUES(4,1.79820285590076780319e+09,'up','{"idset": "0", "seq": 4}',NULL);
INSERT INTO "events" VALUES(5,1.79820285590644884108e+09,'drain','{"idset": "4", "nodelist": "gone", "reason": "lent out", "overwrite": 0, "source": "admin", "userid": 0, "seq": 5}',NULL);
INSERT INTO "events" VALUES(6,1.79820285590940284726e+09,'drain','{"idset": "0-1", "nodelist": "n[0-1]", "reason": "bad fan\n\u00e9", "overwrite": 0, "source": "admin", "userid": 0, "seq": 6}',NULL);
INSERT INTO "events" VALUES(7,1.79820285590940284726e+09,'down','{"idset": "0", "cause": "drained", "seq": 7}',NULL);
INSERT INTO "events" VALUES(8,1.79820285591203403476e+09,'drain','{"idset": "1-2", "nodelist": "n[1-2]", "reason": "too hot", "overwrite": 0, "source": "health", "userid": 0, "seq": 8}',NULL);
INSERT INTO "events" VALUES(9,1.79820285645626854898e+09,'restart','{"ranks": "0-3", "online": "", "nodelist": "n[0-3]", "seq": 9}',NULL);
INSERT INTO "events" VALUES(10,1.79820285646367478363e+09,'online','{"idset": "0", "seq": 10}',NULL);
INSERT INTO "events" VALUES(11,1.79820285646367478363e+09,'resource-define','{"method": "configuration", "seq": 11}','{"version": 1, "execution": {"R_lite": [{"rank": "0-3", "children": {"core": "0-7"}}], "starttime": 0.0, "expiration": 0.0, "nodelist": ["n[0-3]"]}}');
INSERT INTO "events" VALUES(12,1.79820285646748518944e+09,'undrain','{"idset": "0", "nodelist": "n0", "reason": "mended", "overwrite": 0, "source": "admin", "userid": 0, "seq": 12}',NULL);
INSERT INTO "events" VALUES(13,1.79820285646748518944e+09,'up','{"idset": "0", "seq": 13}',NULL);
INSERT INTO "events" VALUES(14,1.79820285647013592723e+09,'drain','{"idset": "3", "nodelist": "n3", "reason": "smoke", "overwrite": 0, "stop": true, "source": "admin", "userid": 0, "seq": 14}',NULL);
CREATE TABLE meta (epoch TEXT NOT NULL, reserved INTEGER NOT NULL);
INSERT INTO "meta" VALUES('e914bea77bbce3390c6437e6150a51fe',14);
COMMIT;
