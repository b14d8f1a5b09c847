CREATE TABLE "public"."trb" (
    "ind" bigint NOT NULL PRIMARY KEY,
    "tabl" text,
    "event" bigint,
    "sk1" text,
    "sk2" text,
    "sk3" text,
    "sk4" text,
    "sk5" text,
    "nk1" numeric,
    "nk2" numeric,
    "nk3" numeric,
    "nk4" numeric,
    "nk5" numeric,
    "tds_update" timestamptz DEFAULT clock_timestamp()
);

CREATE TABLE "public"."head" (
    "header" bigint NOT NULL,
    "maxi" bigint NOT NULL,
    "rowcall_count" bigint NOT NULL
);
INSERT INTO "public"."head" VALUES (0, 100000, 0);

BEGIN;
CREATE OR REPLACE FUNCTION "public"."rowcall_ring_t_insert"() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $rowcall$
BEGIN
    UPDATE "public"."head" SET "header" = CASE WHEN "header" >= "maxi" THEN 1 ELSE "header" + 1 END, "rowcall_count" = "rowcall_count" + 1;
    DELETE FROM "public"."trb" WHERE "ind" = (SELECT "header" FROM "public"."head");
    INSERT INTO "public"."trb" ("ind", "tabl", "event", "nk1")
    SELECT "header", 'orders', '1', NEW."id" FROM "public"."head";
  RETURN NEW;
END $rowcall$;
REVOKE ALL ON FUNCTION "public"."rowcall_ring_t_insert"() FROM PUBLIC;
CREATE TRIGGER "rowcall_ring_t_insert" AFTER INSERT ON "public"."orders" FOR EACH ROW EXECUTE FUNCTION "public"."rowcall_ring_t_insert"();
CREATE OR REPLACE FUNCTION "public"."rowcall_ring_t_update"() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $rowcall$
BEGIN
    UPDATE "public"."head" SET "header" = CASE WHEN "header" >= "maxi" THEN 1 ELSE "header" + 1 END, "rowcall_count" = "rowcall_count" + 1 WHERE NEW."id"::text COLLATE "C" IS DISTINCT FROM OLD."id"::text;
    DELETE FROM "public"."trb" WHERE "ind" = (SELECT "header" FROM "public"."head" WHERE NEW."id"::text COLLATE "C" IS DISTINCT FROM OLD."id"::text);
    INSERT INTO "public"."trb" ("ind", "tabl", "event", "nk1")
    SELECT "header", 'orders', '3', OLD."id" FROM "public"."head" WHERE NEW."id"::text COLLATE "C" IS DISTINCT FROM OLD."id"::text;
    UPDATE "public"."head" SET "header" = CASE WHEN "header" >= "maxi" THEN 1 ELSE "header" + 1 END, "rowcall_count" = "rowcall_count" + 1;
    DELETE FROM "public"."trb" WHERE "ind" = (SELECT "header" FROM "public"."head");
    INSERT INTO "public"."trb" ("ind", "tabl", "event", "nk1")
    SELECT "header", 'orders', '2', NEW."id" FROM "public"."head";
  RETURN NEW;
END $rowcall$;
REVOKE ALL ON FUNCTION "public"."rowcall_ring_t_update"() FROM PUBLIC;
CREATE TRIGGER "rowcall_ring_t_update" AFTER UPDATE ON "public"."orders" FOR EACH ROW EXECUTE FUNCTION "public"."rowcall_ring_t_update"();
CREATE OR REPLACE FUNCTION "public"."rowcall_ring_t_delete"() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $rowcall$
BEGIN
    UPDATE "public"."head" SET "header" = CASE WHEN "header" >= "maxi" THEN 1 ELSE "header" + 1 END, "rowcall_count" = "rowcall_count" + 1;
    DELETE FROM "public"."trb" WHERE "ind" = (SELECT "header" FROM "public"."head");
    INSERT INTO "public"."trb" ("ind", "tabl", "event", "nk1")
    SELECT "header", 'orders', '3', OLD."id" FROM "public"."head";
  RETURN NEW;
END $rowcall$;
REVOKE ALL ON FUNCTION "public"."rowcall_ring_t_delete"() FROM PUBLIC;
CREATE TRIGGER "rowcall_ring_t_delete" AFTER DELETE ON "public"."orders" FOR EACH ROW EXECUTE FUNCTION "public"."rowcall_ring_t_delete"();
COMMIT;
