-- ===== rowcall install --print, with status-column = mark
-- This SQL was written from SQL Server's documentation, and has not been run on that engine.

-- ORDERS gets a new column, so an INSERT that names no columns will need one more value.

-- With any database trigger on ORDERS, a statement that has OUTPUT without INTO fails (error 334). Entity Framework Core writes such from version 7, unless its model has HasTrigger. `source = cursor` needs no database trigger.

-- TRUNCATE fires no database trigger, nor does a bulk load without FIRE_TRIGGERS.

-- Marking a row is a second update, which changes its rowversion and fires the table's other triggers. So does each status that rowcall writes.

-- A DELETE leaves no row to mark: the application must set mark to 3 instead, or use `source = shadow`.

SET ANSI_NULLS ON; SET QUOTED_IDENTIFIER ON; SET LOCK_TIMEOUT 2000;
GO
BEGIN TRY
BEGIN TRANSACTION;
EXEC (N'ALTER TABLE [PUBLIC].[ORDERS] ADD [mark] INTEGER DEFAULT 0 NOT NULL');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_orders_mark_3118095c_insert] ON [PUBLIC].[ORDERS] AFTER INSERT AS
BEGIN
  DECLARE @rowcall_v2_4cc78bbf_f5cf6b30 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM inserted) RETURN;
  SELECT 1 AS rowcall_once INTO #rowcall_orders_mark_3118095c;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 2 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'', N''mark'')) BEGIN
    IF EXISTS (SELECT 1 FROM #rowcall_orders_mark_3118095c CROSS JOIN inserted NEW
      JOIN [PUBLIC].[ORDERS] marked ON marked.[ID] = NEW.[ID]
      WHERE (marked.[mark] IS NULL OR marked.[mark] <> CASE WHEN NEW.[mark] = 3 THEN 3 ELSE 1 END))
    UPDATE marked SET [mark] = CASE WHEN NEW.[mark] = 3 THEN 3 ELSE 1 END
      FROM #rowcall_orders_mark_3118095c CROSS JOIN inserted NEW
      JOIN [PUBLIC].[ORDERS] marked ON marked.[ID] = NEW.[ID]
      WHERE (marked.[mark] IS NULL OR marked.[mark] <> CASE WHEN NEW.[mark] = 3 THEN 3 ELSE 1 END);
  END
  DROP TABLE #rowcall_orders_mark_3118095c;
END');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_orders_mark_3118095c_update] ON [PUBLIC].[ORDERS] AFTER UPDATE AS
BEGIN
  DECLARE @rowcall_v2_4cc78bbf_f5cf6b30 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM inserted) RETURN;
  IF SUBSTRING(CONTEXT_INFO(), 1, 12) = 0x726f7763616c6c20d8562101 RETURN; /* rowcall''s own write */
  IF OBJECT_ID(''tempdb..#rowcall_orders_mark_3118095c'') IS NOT NULL RETURN; /* this trigger''s own */
  SELECT 1 AS rowcall_once INTO #rowcall_orders_mark_3118095c;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 4 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'', N''ITEM'', N''STATUS'', N''mark'')) BEGIN
    IF EXISTS (SELECT 1 FROM #rowcall_orders_mark_3118095c CROSS JOIN inserted NEW LEFT JOIN deleted OLD ON OLD.[ID] = NEW.[ID]
      JOIN [PUBLIC].[ORDERS] marked ON marked.[ID] = NEW.[ID]
      WHERE (NOT ((NEW.[mark] <> OLD.[mark] OR NEW.[mark] IS NULL AND OLD.[mark] IS NOT NULL OR NEW.[mark] IS NOT NULL AND OLD.[mark] IS NULL))
          OR (NEW.[ID] <> OLD.[ID] OR NEW.[ID] IS NULL AND OLD.[ID] IS NOT NULL OR NEW.[ID] IS NOT NULL AND OLD.[ID] IS NULL)
          OR (CAST(CAST(NEW.[ITEM] AS nvarchar(max)) AS varbinary(max)) <> CAST(CAST(OLD.[ITEM] AS nvarchar(max)) AS varbinary(max)) OR NEW.[ITEM] IS NULL AND OLD.[ITEM] IS NOT NULL OR NEW.[ITEM] IS NOT NULL AND OLD.[ITEM] IS NULL)
          OR (NEW.[STATUS] <> OLD.[STATUS] OR NEW.[STATUS] IS NULL AND OLD.[STATUS] IS NOT NULL OR NEW.[STATUS] IS NOT NULL AND OLD.[STATUS] IS NULL))
        AND (marked.[mark] IS NULL OR marked.[mark] <> CASE WHEN OLD.[mark] = 4 AND NEW.[mark] IN (1, 2) THEN NEW.[mark] ELSE CASE WHEN NEW.[mark] = 3 THEN 3 WHEN OLD.[mark] IN (1, 3, 4) OR OLD.[mark] BETWEEN 1000 AND 10999 AND (OLD.[mark] - 1000) % 3 = 2 THEN OLD.[mark] ELSE 2 END END))
    UPDATE marked SET [mark] = CASE WHEN OLD.[mark] = 4 AND NEW.[mark] IN (1, 2) THEN NEW.[mark] ELSE CASE WHEN NEW.[mark] = 3 THEN 3 WHEN OLD.[mark] IN (1, 3, 4) OR OLD.[mark] BETWEEN 1000 AND 10999 AND (OLD.[mark] - 1000) % 3 = 2 THEN OLD.[mark] ELSE 2 END END
      FROM #rowcall_orders_mark_3118095c CROSS JOIN inserted NEW LEFT JOIN deleted OLD ON OLD.[ID] = NEW.[ID]
      JOIN [PUBLIC].[ORDERS] marked ON marked.[ID] = NEW.[ID]
      WHERE (NOT ((NEW.[mark] <> OLD.[mark] OR NEW.[mark] IS NULL AND OLD.[mark] IS NOT NULL OR NEW.[mark] IS NOT NULL AND OLD.[mark] IS NULL))
          OR (NEW.[ID] <> OLD.[ID] OR NEW.[ID] IS NULL AND OLD.[ID] IS NOT NULL OR NEW.[ID] IS NOT NULL AND OLD.[ID] IS NULL)
          OR (CAST(CAST(NEW.[ITEM] AS nvarchar(max)) AS varbinary(max)) <> CAST(CAST(OLD.[ITEM] AS nvarchar(max)) AS varbinary(max)) OR NEW.[ITEM] IS NULL AND OLD.[ITEM] IS NOT NULL OR NEW.[ITEM] IS NOT NULL AND OLD.[ITEM] IS NULL)
          OR (NEW.[STATUS] <> OLD.[STATUS] OR NEW.[STATUS] IS NULL AND OLD.[STATUS] IS NOT NULL OR NEW.[STATUS] IS NOT NULL AND OLD.[STATUS] IS NULL))
        AND (marked.[mark] IS NULL OR marked.[mark] <> CASE WHEN OLD.[mark] = 4 AND NEW.[mark] IN (1, 2) THEN NEW.[mark] ELSE CASE WHEN NEW.[mark] = 3 THEN 3 WHEN OLD.[mark] IN (1, 3, 4) OR OLD.[mark] BETWEEN 1000 AND 10999 AND (OLD.[mark] - 1000) % 3 = 2 THEN OLD.[mark] ELSE 2 END END);
  END
  ELSE IF 2 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'', N''mark'')) BEGIN
    IF EXISTS (SELECT 1 FROM #rowcall_orders_mark_3118095c CROSS JOIN inserted NEW LEFT JOIN deleted OLD ON OLD.[ID] = NEW.[ID]
      JOIN [PUBLIC].[ORDERS] marked ON marked.[ID] = NEW.[ID]
      WHERE (marked.[mark] IS NULL OR marked.[mark] <> CASE WHEN OLD.[mark] = 4 AND NEW.[mark] IN (1, 2) THEN NEW.[mark] ELSE CASE WHEN NEW.[mark] = 3 THEN 3 WHEN OLD.[mark] IN (1, 3, 4) OR OLD.[mark] BETWEEN 1000 AND 10999 AND (OLD.[mark] - 1000) % 3 = 2 THEN OLD.[mark] ELSE 2 END END))
    UPDATE marked SET [mark] = CASE WHEN OLD.[mark] = 4 AND NEW.[mark] IN (1, 2) THEN NEW.[mark] ELSE CASE WHEN NEW.[mark] = 3 THEN 3 WHEN OLD.[mark] IN (1, 3, 4) OR OLD.[mark] BETWEEN 1000 AND 10999 AND (OLD.[mark] - 1000) % 3 = 2 THEN OLD.[mark] ELSE 2 END END
      FROM #rowcall_orders_mark_3118095c CROSS JOIN inserted NEW LEFT JOIN deleted OLD ON OLD.[ID] = NEW.[ID]
      JOIN [PUBLIC].[ORDERS] marked ON marked.[ID] = NEW.[ID]
      WHERE (marked.[mark] IS NULL OR marked.[mark] <> CASE WHEN OLD.[mark] = 4 AND NEW.[mark] IN (1, 2) THEN NEW.[mark] ELSE CASE WHEN NEW.[mark] = 3 THEN 3 WHEN OLD.[mark] IN (1, 3, 4) OR OLD.[mark] BETWEEN 1000 AND 10999 AND (OLD.[mark] - 1000) % 3 = 2 THEN OLD.[mark] ELSE 2 END END);
  END
  DROP TABLE #rowcall_orders_mark_3118095c;
END');
COMMIT;
END TRY
BEGIN CATCH
  IF @@TRANCOUNT > 0 ROLLBACK;
  THROW;
END CATCH;
GO

SET ANSI_NULLS ON; SET QUOTED_IDENTIFIER ON; SET LOCK_TIMEOUT 2000;
GO
BEGIN TRY
BEGIN TRANSACTION;
EXEC (N'CREATE INDEX [rowcall_orders_mark_3118095c_added] ON [PUBLIC].[ORDERS] ([mark])');
COMMIT;
END TRY
BEGIN CATCH
  IF @@TRANCOUNT > 0 ROLLBACK;
  THROW;
END CATCH;
GO

-- ===== rowcall install --print, with source = shadow; shadow.when = new.id > 0
-- This SQL was written from SQL Server's documentation, and has not been run on that engine.

-- With any database trigger on ORDERS, a statement that has OUTPUT without INTO fails (error 334). Entity Framework Core writes such from version 7, unless its model has HasTrigger. `source = cursor` needs no database trigger.

-- TRUNCATE fires no database trigger, nor does a bulk load without FIRE_TRIGGERS.

-- Uninstall before you drop rowcall_t, or writes fail. @@IDENTITY will give its number; SCOPE_IDENTITY() stays right.

-- A tool that makes the schema match an ORM's models, such as Alembic's autogenerate, drops rowcall_t unless it is told to leave what begins with rowcall_ alone.

SET ANSI_NULLS ON; SET QUOTED_IDENTIFIER ON; SET LOCK_TIMEOUT 2000;
GO
BEGIN TRY
BEGIN TRANSACTION;
EXEC (N'CREATE TABLE [PUBLIC].[rowcall_t] (
    [rowcall_seq] bigint IDENTITY PRIMARY KEY,
    [rowcall_event] nvarchar(255),
    [rowcall_table] nvarchar(255),
    [rowcall_time] datetimeoffset DEFAULT SYSDATETIMEOFFSET(),
    [rowcall_layout] nvarchar(max),
    [rowcall_unknown] nvarchar(max),
    [ID] int,
    [ITEM] nvarchar(max),
    [STATUS] int,
    [OLD_ID] int,
    [OLD_ITEM] nvarchar(max),
    [OLD_STATUS] int
)');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_shadow_t_insert] ON [PUBLIC].[ORDERS] AFTER INSERT AS
BEGIN
  DECLARE @rowcall_v2_782684d0_f5cf6b30 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM inserted) RETURN;
  SELECT 1 AS rowcall_once INTO #rowcall_shadow_t;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 3 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'', N''ITEM'', N''STATUS'')) BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [ITEM], [STATUS])
      SELECT ''INSERT'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''000'', NEW.[ID], NEW.[ITEM], NEW.[STATUS]
      FROM #rowcall_shadow_t CROSS JOIN inserted changed JOIN [PUBLIC].[ORDERS] NEW ON NEW.[ID] = changed.[ID]
      WHERE (NEW.id > 0
    );
  END
  ELSE IF 1 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'')) BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID])
      SELECT ''INSERT'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''011'', NEW.[ID]
      FROM #rowcall_shadow_t CROSS JOIN inserted changed JOIN [PUBLIC].[ORDERS] NEW ON NEW.[ID] = changed.[ID];
  END
  ELSE BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table])
        VALUES (''LOST'', ''orders'');
  END
  DROP TABLE #rowcall_shadow_t;
END');
EXEC (N'IF OBJECT_ID(''sys.sp_settriggerorder'') IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sys.triggers
  WHERE parent_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'') AND OBJECTPROPERTY(object_id, ''ExecIsFirstInsertTrigger'') = 1)
  EXEC (N''EXEC sp_settriggerorder N''''[PUBLIC].[rowcall_shadow_t_insert]'''', ''''First'''', ''''INSERT'''''')');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_shadow_t_update] ON [PUBLIC].[ORDERS] AFTER UPDATE AS
BEGIN
  DECLARE @rowcall_v2_782684d0_f5cf6b30 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM inserted) RETURN;
  IF SUBSTRING(CONTEXT_INFO(), 1, 12) = 0x726f7763616c6c20d8562101 RETURN; /* rowcall''s own write */
  IF OBJECT_ID(''tempdb..#rowcall_shadow_t'') IS NOT NULL RETURN; /* this trigger''s own */
  SELECT 1 AS rowcall_once INTO #rowcall_shadow_t;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 3 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'', N''ITEM'', N''STATUS'')) BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID], [ITEM], [OLD_ITEM], [STATUS], [OLD_STATUS])
      SELECT ''DELETE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''000000'', OLD.[ID], OLD.[ID], OLD.[ITEM], OLD.[ITEM], OLD.[STATUS], OLD.[STATUS]
      FROM #rowcall_shadow_t CROSS JOIN deleted OLD
      WHERE NOT EXISTS (SELECT 1 FROM inserted other WHERE other.[ID] = OLD.[ID]);
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID], [ITEM], [OLD_ITEM], [STATUS], [OLD_STATUS])
      SELECT ''UPDATE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''000000'', NEW.[ID], OLD.[ID], NEW.[ITEM], OLD.[ITEM], NEW.[STATUS], OLD.[STATUS]
      FROM #rowcall_shadow_t CROSS JOIN inserted changed JOIN [PUBLIC].[ORDERS] NEW ON NEW.[ID] = changed.[ID] JOIN deleted OLD ON OLD.[ID] = NEW.[ID]
      WHERE (NEW.id > 0
    );
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID], [ITEM], [OLD_ITEM], [STATUS], [OLD_STATUS])
      SELECT ''UPDATE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''000000'', NEW.[ID], NEW.[ID], NEW.[ITEM], NEW.[ITEM], NEW.[STATUS], NEW.[STATUS]
      FROM #rowcall_shadow_t CROSS JOIN inserted changed JOIN [PUBLIC].[ORDERS] NEW ON NEW.[ID] = changed.[ID]
      WHERE NOT EXISTS (SELECT 1 FROM deleted other WHERE other.[ID] = NEW.[ID]);
  END
  ELSE IF 1 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'')) BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID])
      SELECT ''DELETE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''001111'', OLD.[ID], OLD.[ID]
      FROM #rowcall_shadow_t CROSS JOIN deleted OLD
      WHERE NOT EXISTS (SELECT 1 FROM inserted other WHERE other.[ID] = OLD.[ID]);
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID])
      SELECT ''UPDATE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''001111'', NEW.[ID], OLD.[ID]
      FROM #rowcall_shadow_t CROSS JOIN inserted changed JOIN [PUBLIC].[ORDERS] NEW ON NEW.[ID] = changed.[ID] JOIN deleted OLD ON OLD.[ID] = NEW.[ID];
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID])
      SELECT ''UPDATE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''001111'', NEW.[ID], NEW.[ID]
      FROM #rowcall_shadow_t CROSS JOIN inserted changed JOIN [PUBLIC].[ORDERS] NEW ON NEW.[ID] = changed.[ID]
      WHERE NOT EXISTS (SELECT 1 FROM deleted other WHERE other.[ID] = NEW.[ID]);
  END
  ELSE BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table])
        VALUES (''LOST'', ''orders'');
  END
  DROP TABLE #rowcall_shadow_t;
END');
EXEC (N'IF OBJECT_ID(''sys.sp_settriggerorder'') IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sys.triggers
  WHERE parent_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'') AND OBJECTPROPERTY(object_id, ''ExecIsFirstUpdateTrigger'') = 1)
  EXEC (N''EXEC sp_settriggerorder N''''[PUBLIC].[rowcall_shadow_t_update]'''', ''''First'''', ''''UPDATE'''''')');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_shadow_t_delete] ON [PUBLIC].[ORDERS] AFTER DELETE AS
BEGIN
  DECLARE @rowcall_v2_782684d0_f5cf6b30 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM deleted) RETURN;
  SELECT 1 AS rowcall_once INTO #rowcall_shadow_t;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 3 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'', N''ITEM'', N''STATUS'')) BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID], [ITEM], [OLD_ITEM], [STATUS], [OLD_STATUS])
      SELECT ''DELETE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''000000'', OLD.[ID], OLD.[ID], OLD.[ITEM], OLD.[ITEM], OLD.[STATUS], OLD.[STATUS]
      FROM #rowcall_shadow_t CROSS JOIN deleted OLD
      WHERE (NULL > 0
    );
  END
  ELSE IF 1 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'')) BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table], rowcall_layout, rowcall_unknown, [ID], [OLD_ID])
      SELECT ''DELETE'', ''orders'', ''{"copies":[["ID"],["ITEM"],["STATUS"]]}'', ''001111'', OLD.[ID], OLD.[ID]
      FROM #rowcall_shadow_t CROSS JOIN deleted OLD;
  END
  ELSE BEGIN
    INSERT INTO [PUBLIC].[rowcall_t] ([rowcall_event], [rowcall_table])
        VALUES (''LOST'', ''orders'');
  END
  DROP TABLE #rowcall_shadow_t;
END');
EXEC (N'IF OBJECT_ID(''sys.sp_settriggerorder'') IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sys.triggers
  WHERE parent_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'') AND OBJECTPROPERTY(object_id, ''ExecIsFirstDeleteTrigger'') = 1)
  EXEC (N''EXEC sp_settriggerorder N''''[PUBLIC].[rowcall_shadow_t_delete]'''', ''''First'''', ''''DELETE'''''')');
COMMIT;
END TRY
BEGIN CATCH
  IF @@TRANCOUNT > 0 ROLLBACK;
  THROW;
END CATCH;
GO

-- ===== rowcall install --print, with source = ring; ring.size = 5
-- This SQL was written from SQL Server's documentation, and has not been run on that engine.

-- With any database trigger on ORDERS, a statement that has OUTPUT without INTO fails (error 334). Entity Framework Core writes such from version 7, unless its model has HasTrigger. `source = cursor` needs no database trigger.

-- TRUNCATE fires no database trigger, nor does a bulk load without FIRE_TRIGGERS.

-- Uninstall before you drop the ring's tables, or writes fail.

-- Each write locks the one row of HEAD until it commits, so the application's writers take turns. Two transactions that each write several rows can then deadlock, and on PostgreSQL one at REPEATABLE READ fails if another wrote first. `source = shadow` has none of this.

SET ANSI_NULLS ON; SET QUOTED_IDENTIFIER ON; SET LOCK_TIMEOUT 2000;
GO
BEGIN TRY
BEGIN TRANSACTION;
EXEC (N'CREATE TABLE [PUBLIC].[TRB] (
    [IND] bigint NOT NULL PRIMARY KEY,
    [TABL] nvarchar(255),
    [EVENT] bigint,
    [SK1] nvarchar(max),
    [SK2] nvarchar(max),
    [SK3] nvarchar(max),
    [SK4] nvarchar(max),
    [SK5] nvarchar(max),
    [NK1] decimal(38,10),
    [NK2] decimal(38,10),
    [NK3] decimal(38,10),
    [NK4] decimal(38,10),
    [NK5] decimal(38,10),
    [TDS_UPDATE] datetimeoffset DEFAULT SYSDATETIMEOFFSET()
)');
EXEC (N'CREATE TABLE [PUBLIC].[HEAD] (
    [HEADER] bigint NOT NULL,
    [MAXI] bigint NOT NULL PRIMARY KEY,
    [ROWCALL_COUNT] bigint NOT NULL
)');
EXEC (N'INSERT INTO [PUBLIC].[HEAD] VALUES (0, 5, 0)');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_ring_t_insert] ON [PUBLIC].[ORDERS] AFTER INSERT AS
BEGIN
  DECLARE @rowcall_v2_81efefae_9b86ddee_N1 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM inserted) RETURN;
  SELECT 1 AS rowcall_once INTO #rowcall_ring_t;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 1 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'')) BEGIN
    DECLARE @insert_rows_1 int;
    DECLARE insert_rows CURSOR LOCAL FAST_FORWARD FOR SELECT NEW.[ID]
      FROM #rowcall_ring_t CROSS JOIN inserted NEW;
    OPEN insert_rows;
    FETCH NEXT FROM insert_rows INTO @insert_rows_1;
    WHILE @@FETCH_STATUS = 0 BEGIN
      UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
      DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
      INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT], [NK1])
        SELECT [HEADER], ''orders'', ''1'', @insert_rows_1 FROM [PUBLIC].[HEAD];
      FETCH NEXT FROM insert_rows INTO @insert_rows_1;
    END;
    CLOSE insert_rows;
    DEALLOCATE insert_rows;
  END
  ELSE BEGIN
    UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
    DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
    INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT])
        SELECT [HEADER], ''orders'', ''5'' FROM [PUBLIC].[HEAD];
  END
  DROP TABLE #rowcall_ring_t;
END');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_ring_t_update] ON [PUBLIC].[ORDERS] AFTER UPDATE AS
BEGIN
  DECLARE @rowcall_v2_81efefae_9b86ddee_N1 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM inserted) RETURN;
  IF SUBSTRING(CONTEXT_INFO(), 1, 12) = 0x726f7763616c6c20d8562101 RETURN; /* rowcall''s own write */
  IF OBJECT_ID(''tempdb..#rowcall_ring_t'') IS NOT NULL RETURN; /* this trigger''s own */
  SELECT 1 AS rowcall_once INTO #rowcall_ring_t;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 1 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'')) BEGIN
    DECLARE @delete_rows_1 int;
    DECLARE delete_rows CURSOR LOCAL FAST_FORWARD FOR SELECT OLD.[ID]
      FROM #rowcall_ring_t CROSS JOIN deleted OLD WHERE NOT EXISTS (SELECT 1 FROM inserted NEW WHERE OLD.[ID] = NEW.[ID]);
    OPEN delete_rows;
    FETCH NEXT FROM delete_rows INTO @delete_rows_1;
    WHILE @@FETCH_STATUS = 0 BEGIN
      UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
      DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
      INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT], [NK1])
        SELECT [HEADER], ''orders'', ''3'', @delete_rows_1 FROM [PUBLIC].[HEAD];
      FETCH NEXT FROM delete_rows INTO @delete_rows_1;
    END;
    CLOSE delete_rows;
    DEALLOCATE delete_rows;
    DECLARE @update_rows_1 int;
    DECLARE update_rows CURSOR LOCAL FAST_FORWARD FOR SELECT NEW.[ID]
      FROM #rowcall_ring_t CROSS JOIN inserted NEW;
    OPEN update_rows;
    FETCH NEXT FROM update_rows INTO @update_rows_1;
    WHILE @@FETCH_STATUS = 0 BEGIN
      UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
      DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
      INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT], [NK1])
        SELECT [HEADER], ''orders'', ''2'', @update_rows_1 FROM [PUBLIC].[HEAD];
      FETCH NEXT FROM update_rows INTO @update_rows_1;
    END;
    CLOSE update_rows;
    DEALLOCATE update_rows;
  END
  ELSE BEGIN
    UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
    DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
    INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT])
        SELECT [HEADER], ''orders'', ''5'' FROM [PUBLIC].[HEAD];
  END
  DROP TABLE #rowcall_ring_t;
END');
EXEC (N'CREATE TRIGGER [PUBLIC].[rowcall_ring_t_delete] ON [PUBLIC].[ORDERS] AFTER DELETE AS
BEGIN
  DECLARE @rowcall_v2_81efefae_9b86ddee_N1 bit;
  SET NOCOUNT ON;
  IF NOT EXISTS (SELECT 1 FROM deleted) RETURN;
  SELECT 1 AS rowcall_once INTO #rowcall_ring_t;
  IF OBJECT_NAME(@@PROCID) IS NULL OR 1 = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID(N''[PUBLIC].[ORDERS]'')
    AND name
    IN (N''ID'')) BEGIN
    DECLARE @delete_rows_1 int;
    DECLARE delete_rows CURSOR LOCAL FAST_FORWARD FOR SELECT OLD.[ID]
      FROM #rowcall_ring_t CROSS JOIN deleted OLD;
    OPEN delete_rows;
    FETCH NEXT FROM delete_rows INTO @delete_rows_1;
    WHILE @@FETCH_STATUS = 0 BEGIN
      UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
      DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
      INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT], [NK1])
        SELECT [HEADER], ''orders'', ''3'', @delete_rows_1 FROM [PUBLIC].[HEAD];
      FETCH NEXT FROM delete_rows INTO @delete_rows_1;
    END;
    CLOSE delete_rows;
    DEALLOCATE delete_rows;
  END
  ELSE BEGIN
    UPDATE [PUBLIC].[HEAD] SET [HEADER] = CASE WHEN [HEADER] >= [MAXI] THEN 1 ELSE [HEADER] + 1 END, [ROWCALL_COUNT] = [ROWCALL_COUNT] + 1;
    DELETE FROM [PUBLIC].[TRB] WHERE [IND] = (SELECT [HEADER] FROM [PUBLIC].[HEAD]);
    INSERT INTO [PUBLIC].[TRB] ([IND], [TABL], [EVENT])
        SELECT [HEADER], ''orders'', ''5'' FROM [PUBLIC].[HEAD];
  END
  DROP TABLE #rowcall_ring_t;
END');
COMMIT;
END TRY
BEGIN CATCH
  IF @@TRANCOUNT > 0 ROLLBACK;
  THROW;
END CATCH;
GO

