ALTER TABLE `shop`.`orders` ADD `status` INTEGER DEFAULT 0 NOT NULL;

CREATE INDEX `rowcall_orders_status_added` ON `shop`.`orders` (`status`);

LOCK TABLES `shop`.`orders` WRITE;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_orders_status_insert` BEFORE INSERT ON `shop`.`orders` FOR EACH ROW
BEGIN
    SET NEW.`status` = CASE WHEN NEW.`status` = 3 THEN 3 ELSE 1 END;
END//
DELIMITER ;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_orders_status_update` BEFORE UPDATE ON `shop`.`orders` FOR EACH ROW
BEGIN
  IF (@rowcall_writing IS NULL AND (NOT (NOT (NEW.`status` <=> OLD.`status`))
      OR NOT (NEW.`id` <=> OLD.`id`)
      OR NOT (CAST(NEW.`item` AS BINARY) <=> CAST(OLD.`item` AS BINARY))
      OR NOT (NEW.`qty` <=> OLD.`qty`))) THEN
    SET NEW.`status` = CASE WHEN OLD.`status` = 4 AND NEW.`status` IN (1, 2) THEN NEW.`status` ELSE CASE WHEN NEW.`status` = 3 THEN 3 WHEN OLD.`status` IN (1, 3, 4) OR OLD.`status` BETWEEN 1000 AND 10999 AND (OLD.`status` - 1000) % 3 = 2 THEN OLD.`status` ELSE 2 END END;
  END IF;
END//
DELIMITER ;
UNLOCK TABLES;
