CREATE TABLE `shop`.`TRB` (
    `IND` bigint NOT NULL PRIMARY KEY,
    `TABL` varchar(255) CHARACTER SET utf8mb4,
    `EVENT` bigint,
    `SK1` longtext CHARACTER SET utf8mb4,
    `SK2` longtext CHARACTER SET utf8mb4,
    `SK3` longtext CHARACTER SET utf8mb4,
    `SK4` longtext CHARACTER SET utf8mb4,
    `SK5` longtext CHARACTER SET utf8mb4,
    `NK1` decimal(65,20),
    `NK2` decimal(65,20),
    `NK3` decimal(65,20),
    `NK4` decimal(65,20),
    `NK5` decimal(65,20),
    `TDS_UPDATE` timestamp(6) NULL DEFAULT CURRENT_TIMESTAMP(6)
);

CREATE TABLE `shop`.`HEAD` (
    `HEADER` bigint NOT NULL,
    `MAXI` bigint NOT NULL,
    `ROWCALL_COUNT` bigint NOT NULL
);
INSERT INTO `shop`.`HEAD` VALUES (0, 100000, 0);

LOCK TABLES `shop`.`orders` WRITE;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_ring_t_insert` AFTER INSERT ON `shop`.`orders` FOR EACH ROW
BEGIN
    UPDATE `shop`.`HEAD` SET `HEADER` = CASE WHEN `HEADER` >= `MAXI` THEN 1 ELSE `HEADER` + 1 END, `ROWCALL_COUNT` = `ROWCALL_COUNT` + 1;
    DELETE FROM `shop`.`TRB` WHERE `IND` = (SELECT `HEADER` FROM `shop`.`HEAD`);
    INSERT INTO `shop`.`TRB` (`IND`, `TABL`, `EVENT`, `NK1`)
    SELECT `HEADER`, 'orders', '1', NEW.`id` FROM `shop`.`HEAD`;
END//
DELIMITER ;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_ring_t_update` AFTER UPDATE ON `shop`.`orders` FOR EACH ROW
BEGIN
    UPDATE `shop`.`HEAD` SET `HEADER` = CASE WHEN `HEADER` >= `MAXI` THEN 1 ELSE `HEADER` + 1 END, `ROWCALL_COUNT` = `ROWCALL_COUNT` + 1 WHERE NOT (NEW.`id` <=> OLD.`id`);
    DELETE FROM `shop`.`TRB` WHERE `IND` = (SELECT `HEADER` FROM `shop`.`HEAD` WHERE NOT (NEW.`id` <=> OLD.`id`));
    INSERT INTO `shop`.`TRB` (`IND`, `TABL`, `EVENT`, `NK1`)
    SELECT `HEADER`, 'orders', '3', OLD.`id` FROM `shop`.`HEAD` WHERE NOT (NEW.`id` <=> OLD.`id`);
    UPDATE `shop`.`HEAD` SET `HEADER` = CASE WHEN `HEADER` >= `MAXI` THEN 1 ELSE `HEADER` + 1 END, `ROWCALL_COUNT` = `ROWCALL_COUNT` + 1;
    DELETE FROM `shop`.`TRB` WHERE `IND` = (SELECT `HEADER` FROM `shop`.`HEAD`);
    INSERT INTO `shop`.`TRB` (`IND`, `TABL`, `EVENT`, `NK1`)
    SELECT `HEADER`, 'orders', '2', NEW.`id` FROM `shop`.`HEAD`;
END//
DELIMITER ;
DELIMITER //
CREATE TRIGGER `shop`.`rowcall_ring_t_delete` AFTER DELETE ON `shop`.`orders` FOR EACH ROW
BEGIN
    UPDATE `shop`.`HEAD` SET `HEADER` = CASE WHEN `HEADER` >= `MAXI` THEN 1 ELSE `HEADER` + 1 END, `ROWCALL_COUNT` = `ROWCALL_COUNT` + 1;
    DELETE FROM `shop`.`TRB` WHERE `IND` = (SELECT `HEADER` FROM `shop`.`HEAD`);
    INSERT INTO `shop`.`TRB` (`IND`, `TABL`, `EVENT`, `NK1`)
    SELECT `HEADER`, 'orders', '3', OLD.`id` FROM `shop`.`HEAD`;
END//
DELIMITER ;
UNLOCK TABLES;
