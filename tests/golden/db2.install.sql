-- ===== rowcall install --print, with status-column = mark
-- This SQL was written from Db2's documentation, and has not been run on that engine.

-- ORDERS gets a new column, so an INSERT that names no columns will need one more value.

-- A tool that makes the schema match an ORM's models, such as Alembic's autogenerate, drops MARK unless it is told to leave what begins with rowcall_ alone. Writes then go on, but the trigger is broken and misses changes until `install` runs again.

-- Once a column that the database triggers name is dropped or renamed, Db2 may fail every write to ORDERS until `install` or `uninstall` runs. `source = cursor` needs no database trigger. LOAD fires none.

-- A DELETE leaves no row to mark: the application must set MARK to 3 instead, or use `source = shadow`.

-- After an error, run ROLLBACK.
UPDATE COMMAND OPTIONS USING c OFF s ON;

SET CURRENT LOCK TIMEOUT 2;
ALTER TABLE "PUBLIC"."ORDERS" ADD "MARK" INTEGER DEFAULT 0 NOT NULL;
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_insert" NO CASCADE BEFORE INSERT ON "PUBLIC"."ORDERS"
REFERENCING NEW AS NEW_ROW FOR EACH ROW
rowcall_v2_b5aff0e8_e72f028c: BEGIN ATOMIC
    SET NEW_ROW."MARK" = CASE WHEN NEW_ROW."MARK" = 3 THEN 3 ELSE 1 END;
END@
--#SET TERMINATOR ;
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_update" NO CASCADE BEFORE UPDATE ON "PUBLIC"."ORDERS"
REFERENCING OLD AS OLD_ROW NEW AS NEW_ROW FOR EACH ROW
rowcall_v2_b5aff0e8_e72f028c: BEGIN ATOMIC
  IF ((NOT ((NEW_ROW."MARK" <> OLD_ROW."MARK" OR NEW_ROW."MARK" IS NULL AND OLD_ROW."MARK" IS NOT NULL OR NEW_ROW."MARK" IS NOT NULL AND OLD_ROW."MARK" IS NULL))
      OR (NEW_ROW."ID" <> OLD_ROW."ID" OR NEW_ROW."ID" IS NULL AND OLD_ROW."ID" IS NOT NULL OR NEW_ROW."ID" IS NOT NULL AND OLD_ROW."ID" IS NULL)
      OR (NEW_ROW."ITEM" <> OLD_ROW."ITEM" OR LENGTH(NEW_ROW."ITEM") <> LENGTH(OLD_ROW."ITEM") OR NEW_ROW."ITEM" IS NULL AND OLD_ROW."ITEM" IS NOT NULL OR NEW_ROW."ITEM" IS NOT NULL AND OLD_ROW."ITEM" IS NULL)
      OR (NEW_ROW."STATUS" <> OLD_ROW."STATUS" OR NEW_ROW."STATUS" IS NULL AND OLD_ROW."STATUS" IS NOT NULL OR NEW_ROW."STATUS" IS NOT NULL AND OLD_ROW."STATUS" IS NULL))) THEN
    SET NEW_ROW."MARK" = CASE WHEN OLD_ROW."MARK" = 4 AND NEW_ROW."MARK" IN (1, 2) THEN NEW_ROW."MARK" ELSE CASE WHEN NEW_ROW."MARK" = 3 THEN 3 WHEN OLD_ROW."MARK" IN (1, 3, 4) OR OLD_ROW."MARK" BETWEEN 1000 AND 10999 AND MOD(OLD_ROW."MARK" - 1000, 3) = 2 THEN OLD_ROW."MARK" ELSE 2 END END;
  END IF;
END@
--#SET TERMINATOR ;
COMMIT;

SET CURRENT LOCK TIMEOUT 2;
CREATE INDEX "PUBLIC"."rowcall_orders_mark_a9636415_added" ON "PUBLIC"."ORDERS" ("MARK");
COMMIT;

-- ===== rowcall install --print, with source = shadow; shadow.when = new.id > 0
-- This SQL was written from Db2's documentation, and has not been run on that engine.

-- Once a column that the database triggers name is dropped or renamed, Db2 may fail every write to ORDERS until `install` or `uninstall` runs. `source = cursor` needs no database trigger. LOAD fires none.

-- The database triggers name ORDERS's columns: after adding, changing or dropping one, run install again at once, or values go missing and writes fail.

-- After an error, run ROLLBACK.
UPDATE COMMAND OPTIONS USING c OFF s ON;

SET CURRENT LOCK TIMEOUT 2;
CREATE TABLE "PUBLIC"."ROWCALL_T" (
    "ROWCALL_SEQ" BIGINT NOT NULL GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY,
    "ROWCALL_EVENT" VARCHAR(255),
    "ROWCALL_TABLE" VARCHAR(255),
    "ROWCALL_TIME" TIMESTAMP DEFAULT CURRENT TIMESTAMP,
    "ID" INTEGER,
    "ITEM" VARCHAR(200),
    "STATUS" INTEGER,
    "OLD_ID" INTEGER,
    "OLD_ITEM" VARCHAR(200),
    "OLD_STATUS" INTEGER
);
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_insert" AFTER INSERT ON "PUBLIC"."ORDERS"
REFERENCING NEW AS NEW_ROW FOR EACH ROW
rowcall_v2_b47bab37_e72f028c: BEGIN ATOMIC
  IF ((NEW_ROW.id > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "ITEM", "STATUS")
    VALUES ('INSERT', 'orders', NEW_ROW."ID", NEW_ROW."ITEM", NEW_ROW."STATUS");
  END IF;
END@
--#SET TERMINATOR ;
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_update" AFTER UPDATE ON "PUBLIC"."ORDERS"
REFERENCING OLD AS OLD_ROW NEW AS NEW_ROW FOR EACH ROW
rowcall_v2_b47bab37_e72f028c: BEGIN ATOMIC
  IF ((NEW_ROW.id > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "OLD_ID", "ITEM", "OLD_ITEM", "STATUS", "OLD_STATUS")
    VALUES ('UPDATE', 'orders', NEW_ROW."ID", OLD_ROW."ID", NEW_ROW."ITEM", OLD_ROW."ITEM", NEW_ROW."STATUS", OLD_ROW."STATUS");
  END IF;
END@
--#SET TERMINATOR ;
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_delete" AFTER DELETE ON "PUBLIC"."ORDERS"
REFERENCING OLD AS OLD_ROW FOR EACH ROW
rowcall_v2_b47bab37_e72f028c: BEGIN ATOMIC
  IF ((NULL > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "OLD_ID", "ITEM", "OLD_ITEM", "STATUS", "OLD_STATUS")
    VALUES ('DELETE', 'orders', OLD_ROW."ID", OLD_ROW."ID", OLD_ROW."ITEM", OLD_ROW."ITEM", OLD_ROW."STATUS", OLD_ROW."STATUS");
  END IF;
END@
--#SET TERMINATOR ;
COMMIT;

-- ===== rowcall install --print, with source = ring; ring.size = 5
-- This SQL was written from Db2's documentation, and has not been run on that engine.

-- Once a column that the database triggers name is dropped or renamed, Db2 may fail every write to ORDERS until `install` or `uninstall` runs. `source = cursor` needs no database trigger. LOAD fires none.

-- Each write locks the one row of HEAD until it commits, so the application's writers take turns. Two transactions that each write several rows can then deadlock, and on PostgreSQL one at REPEATABLE READ fails if another wrote first. `source = shadow` has none of this.

-- After an error, run ROLLBACK.
UPDATE COMMAND OPTIONS USING c OFF s ON;

SET CURRENT LOCK TIMEOUT 2;
CREATE TABLE "PUBLIC"."TRB" (
    "IND" BIGINT NOT NULL PRIMARY KEY,
    "TABL" VARCHAR(255),
    "EVENT" BIGINT,
    "SK1" VARCHAR(512),
    "SK2" VARCHAR(512),
    "SK3" VARCHAR(512),
    "SK4" VARCHAR(512),
    "SK5" VARCHAR(512),
    "NK1" DECIMAL(31,10),
    "NK2" DECIMAL(31,10),
    "NK3" DECIMAL(31,10),
    "NK4" DECIMAL(31,10),
    "NK5" DECIMAL(31,10),
    "TDS_UPDATE" TIMESTAMP DEFAULT CURRENT TIMESTAMP
);
CREATE TABLE "PUBLIC"."HEAD" (
    "HEADER" BIGINT NOT NULL,
    "MAXI" BIGINT NOT NULL PRIMARY KEY,
    "ROWCALL_COUNT" BIGINT NOT NULL
);
INSERT INTO "PUBLIC"."HEAD" VALUES (0, 5, 0);
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_insert" AFTER INSERT ON "PUBLIC"."ORDERS"
REFERENCING NEW AS NEW_ROW FOR EACH ROW
rowcall_v2_81efefae_381dce5c_N1: BEGIN ATOMIC
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '1', NEW_ROW."ID" FROM "PUBLIC"."HEAD";
END@
--#SET TERMINATOR ;
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_update" AFTER UPDATE ON "PUBLIC"."ORDERS"
REFERENCING OLD AS OLD_ROW NEW AS NEW_ROW FOR EACH ROW
rowcall_v2_81efefae_381dce5c_N1: BEGIN ATOMIC
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1 WHERE (NEW_ROW."ID" <> OLD_ROW."ID" OR NEW_ROW."ID" IS NULL AND OLD_ROW."ID" IS NOT NULL OR NEW_ROW."ID" IS NOT NULL AND OLD_ROW."ID" IS NULL);
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD" WHERE (NEW_ROW."ID" <> OLD_ROW."ID" OR NEW_ROW."ID" IS NULL AND OLD_ROW."ID" IS NOT NULL OR NEW_ROW."ID" IS NOT NULL AND OLD_ROW."ID" IS NULL));
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '3', OLD_ROW."ID" FROM "PUBLIC"."HEAD" WHERE (NEW_ROW."ID" <> OLD_ROW."ID" OR NEW_ROW."ID" IS NULL AND OLD_ROW."ID" IS NOT NULL OR NEW_ROW."ID" IS NOT NULL AND OLD_ROW."ID" IS NULL);
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '2', NEW_ROW."ID" FROM "PUBLIC"."HEAD";
END@
--#SET TERMINATOR ;
--#SET TERMINATOR @
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_delete" AFTER DELETE ON "PUBLIC"."ORDERS"
REFERENCING OLD AS OLD_ROW FOR EACH ROW
rowcall_v2_81efefae_381dce5c_N1: BEGIN ATOMIC
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '3', OLD_ROW."ID" FROM "PUBLIC"."HEAD";
END@
--#SET TERMINATOR ;
COMMIT;

