CREATE TABLE "rowcall_t" (
    "rowcall_seq" INTEGER PRIMARY KEY AUTOINCREMENT,
    "rowcall_event" TEXT,
    "rowcall_table" TEXT,
    "rowcall_time" TEXT DEFAULT CURRENT_TIMESTAMP,
    "id",
    "item",
    "qty",
    "OLD_id",
    "OLD_item",
    "OLD_qty"
);

BEGIN IMMEDIATE;
CREATE TRIGGER "rowcall_shadow_t_insert" AFTER INSERT ON "orders"
BEGIN
    INSERT INTO "rowcall_t" ("rowcall_event", "rowcall_table", "id", "item", "qty")
    VALUES ('INSERT', 'orders', NEW."id", NEW."item", NEW."qty");
END;
CREATE TRIGGER "rowcall_shadow_t_update" AFTER UPDATE ON "orders"
BEGIN
    INSERT INTO "rowcall_t" ("rowcall_event", "rowcall_table", "id", "OLD_id", "item", "OLD_item", "qty", "OLD_qty")
    VALUES ('UPDATE', 'orders', NEW."id", OLD."id", NEW."item", OLD."item", NEW."qty", OLD."qty");
END;
CREATE TRIGGER "rowcall_shadow_t_delete" AFTER DELETE ON "orders"
BEGIN
    INSERT INTO "rowcall_t" ("rowcall_event", "rowcall_table", "id", "OLD_id", "item", "OLD_item", "qty", "OLD_qty")
    VALUES ('DELETE', 'orders', OLD."id", OLD."id", OLD."item", OLD."item", OLD."qty", OLD."qty");
END;
COMMIT;
