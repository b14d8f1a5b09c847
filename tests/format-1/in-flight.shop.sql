CREATE TABLE "HEAD" (
    "HEADER" INTEGER NOT NULL,
    "MAXI" INTEGER NOT NULL,
    "ROWCALL_COUNT" INTEGER NOT NULL
);
INSERT INTO "HEAD" VALUES(4,8,4);
CREATE TABLE "TRB" (
    "IND" INTEGER NOT NULL PRIMARY KEY,
    "TABL" TEXT,
    "EVENT" INTEGER,
    "SK1" TEXT,
    "SK2" TEXT,
    "SK3" TEXT,
    "SK4" TEXT,
    "SK5" TEXT,
    "NK1" NUMERIC,
    "NK2" NUMERIC,
    "NK3" NUMERIC,
    "NK4" NUMERIC,
    "NK5" NUMERIC,
    "TDS_UPDATE" TEXT DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO "TRB" VALUES(1,'t_ring',1,NULL,NULL,NULL,NULL,NULL,81,NULL,NULL,NULL,NULL,'2026-12-27 05:55:47');
INSERT INTO "TRB" VALUES(2,'t_ring',1,NULL,NULL,NULL,NULL,NULL,82,NULL,NULL,NULL,NULL,'2026-12-27 05:55:47');
INSERT INTO "TRB" VALUES(3,'t_ring',1,NULL,NULL,NULL,NULL,NULL,83,NULL,NULL,NULL,NULL,'2026-12-27 05:55:47');
INSERT INTO "TRB" VALUES(4,'t_ring',1,NULL,NULL,NULL,NULL,NULL,84,NULL,NULL,NULL,NULL,'2026-12-27 05:55:47');
CREATE TABLE "rowcall_shadow" (
    "rowcall_seq" INTEGER PRIMARY KEY AUTOINCREMENT,
    "rowcall_event" TEXT,
    "rowcall_table" TEXT,
    "rowcall_time" TEXT DEFAULT CURRENT_TIMESTAMP,
    "id",
    "item",
    "status",
    "OLD_id",
    "OLD_item",
    "OLD_status"
);
INSERT INTO "rowcall_shadow" VALUES(2,'INSERT','t_shadow','2026-12-27 05:55:47',72,'bad',1,NULL,NULL,NULL);
INSERT INTO "rowcall_shadow" VALUES(3,'INSERT','t_shadow','2026-12-27 05:55:47',73,'tea',1,NULL,NULL,NULL);
INSERT INTO "rowcall_shadow" VALUES(4,'INSERT','t_shadow','2026-12-27 05:55:47',74,'tea',1,NULL,NULL,NULL);
CREATE TABLE t_claimed (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_claimed" VALUES(11,'tea',0);
INSERT INTO "t_claimed" VALUES(12,'bad',9);
INSERT INTO "t_claimed" VALUES(13,'tea',6877);
INSERT INTO "t_claimed" VALUES(14,'tea',1);
CREATE TABLE t_cursor (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_cursor" VALUES(51,'tea',1);
INSERT INTO "t_cursor" VALUES(52,'bad',1);
INSERT INTO "t_cursor" VALUES(53,'tea',1);
INSERT INTO "t_cursor" VALUES(54,'tea',1);
CREATE TABLE t_optimistic (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_optimistic" VALUES(31,'tea',0);
INSERT INTO "t_optimistic" VALUES(32,'bad',9);
INSERT INTO "t_optimistic" VALUES(33,'tea',1);
INSERT INTO "t_optimistic" VALUES(34,'tea',1);
CREATE TABLE t_query (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_query" VALUES(61,'tea',0);
INSERT INTO "t_query" VALUES(62,'bad',1);
INSERT INTO "t_query" VALUES(63,'tea',1);
INSERT INTO "t_query" VALUES(64,'tea',1);
CREATE TABLE t_queue (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_queue" VALUES(42,'bad',1);
INSERT INTO "t_queue" VALUES(43,'tea',1);
INSERT INTO "t_queue" VALUES(44,'tea',1);
CREATE TABLE t_ring (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_ring" VALUES(81,'tea',1);
INSERT INTO "t_ring" VALUES(82,'bad',1);
INSERT INTO "t_ring" VALUES(83,'tea',1);
INSERT INTO "t_ring" VALUES(84,'tea',1);
CREATE TABLE t_shadow (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_shadow" VALUES(71,'tea',1);
INSERT INTO "t_shadow" VALUES(72,'bad',1);
INSERT INTO "t_shadow" VALUES(73,'tea',1);
INSERT INTO "t_shadow" VALUES(74,'tea',1);
CREATE TABLE t_status (id INTEGER PRIMARY KEY, item TEXT, status INTEGER);
INSERT INTO "t_status" VALUES(21,'tea',0);
INSERT INTO "t_status" VALUES(22,'bad',9);
INSERT INTO "t_status" VALUES(23,'tea',4519);
INSERT INTO "t_status" VALUES(24,'tea',1);
CREATE TRIGGER "rowcall_shadow_shadow_insert" AFTER INSERT ON "t_shadow"
BEGIN
    INSERT INTO "rowcall_shadow" ("rowcall_event", "rowcall_table", "id", "item", "status")
    VALUES ('INSERT', 't_shadow', NEW."id", NEW."item", NEW."status");
END;
CREATE TRIGGER "rowcall_ring_ring_insert" AFTER INSERT ON "t_ring"
BEGIN
    UPDATE "HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "TRB" WHERE "IND" = (SELECT "HEADER" FROM "HEAD");
    INSERT INTO "TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 't_ring', '1', NEW."id" FROM "HEAD";
END;
CREATE TRIGGER "rowcall_ring_ring_update" AFTER UPDATE ON "t_ring"
BEGIN
    UPDATE "HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1 WHERE NEW."id" IS NOT OLD."id" COLLATE BINARY;
    DELETE FROM "TRB" WHERE "IND" = (SELECT "HEADER" FROM "HEAD" WHERE NEW."id" IS NOT OLD."id" COLLATE BINARY);
    INSERT INTO "TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 't_ring', '3', OLD."id" FROM "HEAD" WHERE NEW."id" IS NOT OLD."id" COLLATE BINARY;
    UPDATE "HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "TRB" WHERE "IND" = (SELECT "HEADER" FROM "HEAD");
    INSERT INTO "TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 't_ring', '2', NEW."id" FROM "HEAD";
END;
CREATE TRIGGER "rowcall_ring_ring_delete" AFTER DELETE ON "t_ring"
BEGIN
    UPDATE "HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "TRB" WHERE "IND" = (SELECT "HEADER" FROM "HEAD");
    INSERT INTO "TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 't_ring', '3', OLD."id" FROM "HEAD";
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('rowcall_shadow',4);
