ALTER TABLE "public"."orders" ADD "status" INTEGER DEFAULT 0 NOT NULL;

SET lock_timeout = 0;
DROP INDEX CONCURRENTLY IF EXISTS "public"."rowcall_orders_status_added";
CREATE INDEX CONCURRENTLY "rowcall_orders_status_added" ON "public"."orders" ("status");

BEGIN;
CREATE OR REPLACE FUNCTION "public"."rowcall_orders_status_insert"() RETURNS trigger LANGUAGE plpgsql AS $rowcall$
BEGIN
    NEW."status" := CASE WHEN NEW."status" = 3 THEN 3 ELSE 1 END;
  RETURN NEW;
END $rowcall$;
REVOKE ALL ON FUNCTION "public"."rowcall_orders_status_insert"() FROM PUBLIC;
CREATE TRIGGER "rowcall_orders_status_insert" BEFORE INSERT ON "public"."orders" FOR EACH ROW EXECUTE FUNCTION "public"."rowcall_orders_status_insert"();
CREATE OR REPLACE FUNCTION "public"."rowcall_orders_status_update"() RETURNS trigger LANGUAGE plpgsql AS $rowcall$
BEGIN
  IF (current_setting('rowcall.writing', true) IS DISTINCT FROM 'on' AND (NOT (NEW."status"::text COLLATE "C" IS DISTINCT FROM OLD."status"::text)
      OR NEW."id"::text COLLATE "C" IS DISTINCT FROM OLD."id"::text
      OR NEW."item"::text COLLATE "C" IS DISTINCT FROM OLD."item"::text
      OR NEW."qty"::text COLLATE "C" IS DISTINCT FROM OLD."qty"::text)) THEN
    NEW."status" := CASE WHEN OLD."status" = 4 AND NEW."status" IN (1, 2) THEN NEW."status" ELSE CASE WHEN NEW."status" = 3 THEN 3 WHEN OLD."status" IN (1, 3, 4) OR OLD."status" BETWEEN 1000 AND 10999 AND (OLD."status" - 1000) % 3 = 2 THEN OLD."status" ELSE 2 END END;
  END IF;
  RETURN NEW;
END $rowcall$;
REVOKE ALL ON FUNCTION "public"."rowcall_orders_status_update"() FROM PUBLIC;
CREATE TRIGGER "rowcall_orders_status_update" BEFORE UPDATE ON "public"."orders" FOR EACH ROW EXECUTE FUNCTION "public"."rowcall_orders_status_update"();
COMMIT;
