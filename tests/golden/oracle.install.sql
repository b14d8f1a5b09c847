-- ===== rowcall install --print, with status-column = mark
-- This SQL was written from Oracle's documentation, and has not been run on that engine.

-- ORDERS gets a new column, so an INSERT that names no columns will need one more value.

-- Once the status column or one of `watch-columns` is dropped or renamed, Oracle fails every write to ORDERS until `install` or `uninstall` runs. `source = cursor` needs no database trigger. A TRUNCATE or a direct-path load fires none.

-- A DELETE leaves no row to mark: the application must set MARK to 3 instead, or use `source = shadow`.

WHENEVER SQLERROR EXIT FAILURE
SET DEFINE OFF

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
ALTER TABLE "PUBLIC"."ORDERS" ADD "MARK" NUMBER(10) DEFAULT 0 NOT NULL;

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_insert_trial" BEFORE INSERT ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_b5aff0e8_243b3e6b */
    :NEW."MARK" := CASE WHEN :NEW."MARK" = 3 THEN 3 ELSE 1 END;
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_orders_mark_a9636415_insert_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_insert_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_update_trial" BEFORE UPDATE ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_b5aff0e8_243b3e6b */
  IF ((NOT ((:NEW."MARK" <> :OLD."MARK" OR :NEW."MARK" IS NULL AND :OLD."MARK" IS NOT NULL OR :NEW."MARK" IS NOT NULL AND :OLD."MARK" IS NULL))
      OR UPDATING('ID')
      OR UPDATING('ITEM')
      OR UPDATING('STATUS'))) THEN
    :NEW."MARK" := CASE WHEN :OLD."MARK" = 4 AND :NEW."MARK" IN (1, 2) THEN :NEW."MARK" ELSE CASE WHEN :NEW."MARK" = 3 THEN 3 WHEN :OLD."MARK" IN (1, 3, 4) OR :OLD."MARK" BETWEEN 1000 AND 10999 AND MOD(:OLD."MARK" - 1000, 3) = 2 THEN :OLD."MARK" ELSE 2 END END;
  END IF;
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_orders_mark_a9636415_update_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_update_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_insert" BEFORE INSERT ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_b5aff0e8_243b3e6b */
    :NEW."MARK" := CASE WHEN :NEW."MARK" = 3 THEN 3 ELSE 1 END;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_orders_mark_a9636415_update" BEFORE UPDATE ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_b5aff0e8_243b3e6b */
  IF ((NOT ((:NEW."MARK" <> :OLD."MARK" OR :NEW."MARK" IS NULL AND :OLD."MARK" IS NOT NULL OR :NEW."MARK" IS NOT NULL AND :OLD."MARK" IS NULL))
      OR UPDATING('ID')
      OR UPDATING('ITEM')
      OR UPDATING('STATUS'))) THEN
    :NEW."MARK" := CASE WHEN :OLD."MARK" = 4 AND :NEW."MARK" IN (1, 2) THEN :NEW."MARK" ELSE CASE WHEN :NEW."MARK" = 3 THEN 3 WHEN :OLD."MARK" IN (1, 3, 4) OR :OLD."MARK" BETWEEN 1000 AND 10999 AND MOD(:OLD."MARK" - 1000, 3) = 2 THEN :OLD."MARK" ELSE 2 END END;
  END IF;
END;
/

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
CREATE INDEX "PUBLIC"."rowcall_orders_mark_a9636415_added" ON "PUBLIC"."ORDERS" ("MARK");

-- ===== rowcall install --print, with source = shadow; shadow.when = new.id > 0
-- This SQL was written from Oracle's documentation, and has not been run on that engine.

-- Once a column that is captured is dropped or renamed, Oracle fails every write to ORDERS until `install` or `uninstall` runs. `source = cursor` needs no database trigger. A TRUNCATE or a direct-path load fires none.

-- The database triggers name ORDERS's columns: after adding, changing or dropping one, run install again at once, or values go missing and writes fail.

WHENEVER SQLERROR EXIT FAILURE
SET DEFINE OFF

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
CREATE TABLE "PUBLIC"."ROWCALL_T" (
    "ROWCALL_SEQ" NUMBER(19) GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY,
    "ROWCALL_EVENT" VARCHAR2(255),
    "ROWCALL_TABLE" VARCHAR2(255),
    "ROWCALL_TIME" TIMESTAMP WITH TIME ZONE DEFAULT SYSTIMESTAMP,
    "ID" NUMBER(10,0),
    "ITEM" VARCHAR2(4000),
    "STATUS" NUMBER(10,0),
    "OLD_ID" NUMBER(10,0),
    "OLD_ITEM" VARCHAR2(4000),
    "OLD_STATUS" NUMBER(10,0)
);

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_insert_trial" AFTER INSERT ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_b47bab37_243b3e6b */
  IF ((:new.id > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "ITEM", "STATUS")
    VALUES ('INSERT', 'orders', :NEW."ID", :NEW."ITEM", :NEW."STATUS");
  END IF;
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_shadow_t_insert_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_shadow_t_insert_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_update_trial" AFTER UPDATE ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_b47bab37_243b3e6b */
  IF ((:new.id > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "OLD_ID", "ITEM", "OLD_ITEM", "STATUS", "OLD_STATUS")
    VALUES ('UPDATE', 'orders', :NEW."ID", :OLD."ID", :NEW."ITEM", :OLD."ITEM", :NEW."STATUS", :OLD."STATUS");
  END IF;
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_shadow_t_update_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_shadow_t_update_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_delete_trial" AFTER DELETE ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_b47bab37_243b3e6b */
  IF ((NULL > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "OLD_ID", "ITEM", "OLD_ITEM", "STATUS", "OLD_STATUS")
    VALUES ('DELETE', 'orders', :OLD."ID", :OLD."ID", :OLD."ITEM", :OLD."ITEM", :OLD."STATUS", :OLD."STATUS");
  END IF;
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_shadow_t_delete_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_shadow_t_delete_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_insert" AFTER INSERT ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_b47bab37_243b3e6b */
  IF ((:new.id > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "ITEM", "STATUS")
    VALUES ('INSERT', 'orders', :NEW."ID", :NEW."ITEM", :NEW."STATUS");
  END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_update" AFTER UPDATE ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_b47bab37_243b3e6b */
  IF ((:new.id > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "OLD_ID", "ITEM", "OLD_ITEM", "STATUS", "OLD_STATUS")
    VALUES ('UPDATE', 'orders', :NEW."ID", :OLD."ID", :NEW."ITEM", :OLD."ITEM", :NEW."STATUS", :OLD."STATUS");
  END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_shadow_t_delete" AFTER DELETE ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_b47bab37_243b3e6b */
  IF ((NULL > 0
)) THEN
    INSERT INTO "PUBLIC"."ROWCALL_T" ("ROWCALL_EVENT", "ROWCALL_TABLE", "ID", "OLD_ID", "ITEM", "OLD_ITEM", "STATUS", "OLD_STATUS")
    VALUES ('DELETE', 'orders', :OLD."ID", :OLD."ID", :OLD."ITEM", :OLD."ITEM", :OLD."STATUS", :OLD."STATUS");
  END IF;
END;
/

-- ===== rowcall install --print, with source = ring; ring.size = 5
-- This SQL was written from Oracle's documentation, and has not been run on that engine.

-- Once a column of the key is dropped or renamed, Oracle fails every write to ORDERS until `install` or `uninstall` runs. `source = cursor` needs no database trigger. A TRUNCATE or a direct-path load fires none.

-- Each write locks the one row of HEAD until it commits, so the application's writers take turns. Two transactions that each write several rows can then deadlock, and on PostgreSQL one at REPEATABLE READ fails if another wrote first. `source = shadow` has none of this.

WHENEVER SQLERROR EXIT FAILURE
SET DEFINE OFF

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
CREATE TABLE "PUBLIC"."TRB" (
    "IND" NUMBER(19) NOT NULL PRIMARY KEY,
    "TABL" VARCHAR2(255),
    "EVENT" NUMBER(19),
    "SK1" VARCHAR2(4000),
    "SK2" VARCHAR2(4000),
    "SK3" VARCHAR2(4000),
    "SK4" VARCHAR2(4000),
    "SK5" VARCHAR2(4000),
    "NK1" NUMBER,
    "NK2" NUMBER,
    "NK3" NUMBER,
    "NK4" NUMBER,
    "NK5" NUMBER,
    "TDS_UPDATE" TIMESTAMP WITH TIME ZONE DEFAULT SYSTIMESTAMP
);
CREATE TABLE "PUBLIC"."HEAD" (
    "HEADER" NUMBER(19) NOT NULL,
    "MAXI" NUMBER(19) NOT NULL PRIMARY KEY,
    "ROWCALL_COUNT" NUMBER(19) NOT NULL
);
INSERT INTO "PUBLIC"."HEAD" VALUES (0, 5, 0);

ALTER SESSION SET DDL_LOCK_TIMEOUT = 2;
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_insert_trial" AFTER INSERT ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_81efefae_5a9fa204_N1 */
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '1', :NEW."ID" FROM "PUBLIC"."HEAD";
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_ring_t_insert_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_ring_t_insert_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_update_trial" AFTER UPDATE ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_81efefae_5a9fa204_N1 */
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1 WHERE (:NEW."ID" <> :OLD."ID" OR :NEW."ID" IS NULL AND :OLD."ID" IS NOT NULL OR :NEW."ID" IS NOT NULL AND :OLD."ID" IS NULL);
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD" WHERE (:NEW."ID" <> :OLD."ID" OR :NEW."ID" IS NULL AND :OLD."ID" IS NOT NULL OR :NEW."ID" IS NOT NULL AND :OLD."ID" IS NULL));
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '3', :OLD."ID" FROM "PUBLIC"."HEAD" WHERE (:NEW."ID" <> :OLD."ID" OR :NEW."ID" IS NULL AND :OLD."ID" IS NOT NULL OR :NEW."ID" IS NOT NULL AND :OLD."ID" IS NULL);
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '2', :NEW."ID" FROM "PUBLIC"."HEAD";
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_ring_t_update_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_ring_t_update_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_delete_trial" AFTER DELETE ON "PUBLIC"."ORDERS" FOR EACH ROW DISABLE
BEGIN
  /* rowcall_v2_81efefae_5a9fa204_N1 */
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '3', :OLD."ID" FROM "PUBLIC"."HEAD";
END;
/
DECLARE
  problem VARCHAR2(4000);
BEGIN
  SELECT MIN(TEXT) INTO problem FROM ALL_ERRORS
    WHERE OWNER = 'PUBLIC' AND NAME = 'rowcall_ring_t_delete_trial' AND ATTRIBUTE = 'ERROR';
  EXECUTE IMMEDIATE 'DROP TRIGGER "PUBLIC"."rowcall_ring_t_delete_trial"';
  IF problem IS NOT NULL THEN RAISE_APPLICATION_ERROR(-20000, problem); END IF;
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_insert" AFTER INSERT ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_81efefae_5a9fa204_N1 */
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '1', :NEW."ID" FROM "PUBLIC"."HEAD";
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_update" AFTER UPDATE ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_81efefae_5a9fa204_N1 */
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1 WHERE (:NEW."ID" <> :OLD."ID" OR :NEW."ID" IS NULL AND :OLD."ID" IS NOT NULL OR :NEW."ID" IS NOT NULL AND :OLD."ID" IS NULL);
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD" WHERE (:NEW."ID" <> :OLD."ID" OR :NEW."ID" IS NULL AND :OLD."ID" IS NOT NULL OR :NEW."ID" IS NOT NULL AND :OLD."ID" IS NULL));
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '3', :OLD."ID" FROM "PUBLIC"."HEAD" WHERE (:NEW."ID" <> :OLD."ID" OR :NEW."ID" IS NULL AND :OLD."ID" IS NOT NULL OR :NEW."ID" IS NOT NULL AND :OLD."ID" IS NULL);
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '2', :NEW."ID" FROM "PUBLIC"."HEAD";
END;
/
CREATE OR REPLACE TRIGGER "PUBLIC"."rowcall_ring_t_delete" AFTER DELETE ON "PUBLIC"."ORDERS" FOR EACH ROW
BEGIN
  /* rowcall_v2_81efefae_5a9fa204_N1 */
    UPDATE "PUBLIC"."HEAD" SET "HEADER" = CASE WHEN "HEADER" >= "MAXI" THEN 1 ELSE "HEADER" + 1 END, "ROWCALL_COUNT" = "ROWCALL_COUNT" + 1;
    DELETE FROM "PUBLIC"."TRB" WHERE "IND" = (SELECT "HEADER" FROM "PUBLIC"."HEAD");
    INSERT INTO "PUBLIC"."TRB" ("IND", "TABL", "EVENT", "NK1")
    SELECT "HEADER", 'orders', '3', :OLD."ID" FROM "PUBLIC"."HEAD";
END;
/

