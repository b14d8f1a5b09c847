CREATE TABLE `shop`.`rowcall_t` (
    `rowcall_seq` bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    `rowcall_event` varchar(255) CHARACTER SET utf8mb4,
    `rowcall_table` varchar(255) CHARACTER SET utf8mb4,
    `rowcall_time` timestamp(6) NULL DEFAULT CURRENT_TIMESTAMP(6),
    `id` int(11),
    `item` longtext CHARACTER SET utf8mb4,
    `qty` int(11),
    `OLD_id` int(11),
    `OLD_item` longtext CHARACTER SET utf8mb4,
    `OLD_qty` int(11)
);

LOCK TABLES `shop`.`orders` WRITE;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_shadow_t_insert` AFTER INSERT ON `shop`.`orders` FOR EACH ROW
BEGIN
    INSERT INTO `shop`.`rowcall_t` (`rowcall_event`, `rowcall_table`, `id`, `item`, `qty`)
    VALUES ('INSERT', 'orders', NEW.`id`, NEW.`item`, NEW.`qty`);
END//
DELIMITER ;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_shadow_t_update` AFTER UPDATE ON `shop`.`orders` FOR EACH ROW
BEGIN
    INSERT INTO `shop`.`rowcall_t` (`rowcall_event`, `rowcall_table`, `id`, `OLD_id`, `item`, `OLD_item`, `qty`, `OLD_qty`)
    VALUES ('UPDATE', 'orders', NEW.`id`, OLD.`id`, NEW.`item`, OLD.`item`, NEW.`qty`, OLD.`qty`);
END//
DELIMITER ;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_shadow_t_delete` AFTER DELETE ON `shop`.`orders` FOR EACH ROW
BEGIN
    INSERT INTO `shop`.`rowcall_t` (`rowcall_event`, `rowcall_table`, `id`, `OLD_id`, `item`, `OLD_item`, `qty`, `OLD_qty`)
    VALUES ('DELETE', 'orders', OLD.`id`, OLD.`id`, OLD.`item`, OLD.`item`, OLD.`qty`, OLD.`qty`);
END//
DELIMITER ;
UNLOCK TABLES;
