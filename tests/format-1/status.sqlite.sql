ALTER TABLE "orders" ADD "status" INTEGER DEFAULT 0 NOT NULL;

CREATE INDEX "rowcall_orders_status_added" ON "orders" ("status");

BEGIN IMMEDIATE;
CREATE TRIGGER "rowcall_orders_status_insert" AFTER INSERT ON "orders"
BEGIN
    UPDATE "orders" SET "status" = CASE WHEN NEW."status" = 3 THEN 3 ELSE 1 END
    WHERE "id" IS NEW."id" AND "status" IS NOT CASE WHEN NEW."status" = 3 THEN 3 ELSE 1 END;
END;
CREATE TRIGGER "rowcall_orders_status_update" AFTER UPDATE ON "orders"
WHEN (NOT (NEW."status" IS NOT OLD."status" COLLATE BINARY)
      OR NEW."id" IS NOT OLD."id" COLLATE BINARY
      OR NEW."item" IS NOT OLD."item" COLLATE BINARY
      OR NEW."qty" IS NOT OLD."qty" COLLATE BINARY)
BEGIN
    UPDATE "orders" SET "status" = CASE WHEN OLD."status" = 4 AND NEW."status" IN (1, 2) THEN NEW."status" ELSE CASE WHEN NEW."status" = 3 THEN 3 WHEN OLD."status" IN (1, 3, 4) OR OLD."status" BETWEEN 1000 AND 10999 AND (OLD."status" - 1000) % 3 = 2 THEN OLD."status" ELSE 2 END END
    WHERE "id" IS NEW."id" AND "status" IS NOT CASE WHEN OLD."status" = 4 AND NEW."status" IN (1, 2) THEN NEW."status" ELSE CASE WHEN NEW."status" = 3 THEN 3 WHEN OLD."status" IN (1, 3, 4) OR OLD."status" BETWEEN 1000 AND 10999 AND (OLD."status" - 1000) % 3 = 2 THEN OLD."status" ELSE 2 END END;
END;
COMMIT;
