-- Tables of the kind that a Java service has: unsigned, zero-filled and NOT NULL columns, limited
-- lengths, and TIMESTAMPs written in a zone other than the server's. The rows are invented.
SET NAMES utf8mb4, time_zone = '+08:00';
CREATE TABLE tb_shop_type (
  id bigint unsigned AUTO_INCREMENT PRIMARY KEY,
  name varchar(32),
  icon varchar(255),
  sort int unsigned,
  create_time timestamp NULL DEFAULT CURRENT_TIMESTAMP,
  update_time timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP
) CHARSET utf8mb4;
CREATE TABLE tb_shop (
  id bigint unsigned AUTO_INCREMENT PRIMARY KEY,
  name varchar(128) NOT NULL COMMENT '店名',
  type_id bigint unsigned NOT NULL,
  images varchar(1024) NOT NULL,
  area varchar(128),
  address varchar(255) NOT NULL,
  x double unsigned NOT NULL,
  y double unsigned NOT NULL,
  avg_price bigint unsigned,
  sold int(8) unsigned zerofill NOT NULL,
  comments int(8) unsigned zerofill NOT NULL,
  score int(2) unsigned zerofill NOT NULL,
  open_hours varchar(32),
  create_time timestamp NULL DEFAULT CURRENT_TIMESTAMP,
  update_time timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
  INDEX by_type (type_id)
) CHARSET utf8mb4;
INSERT INTO tb_shop_type (id, name, icon, sort) VALUES (1, '茶馆', '/t/tea.png', 1), (2, '面馆', NULL, 2);
INSERT INTO tb_shop VALUES
  (1, '纸鹤茶馆', 1, 'a.jpg,b.jpg', '北岸', '柳叶路7号', 120.25, 30.125, 64, 1200, 87, 46, '09:00-21:00', '2024-03-01 16:30:05', '2024-07-03 07:15:00'),
  (2, '三更面馆', 2, 'c.jpg', NULL, '石桥巷12号', 120.5, 30.25, NULL, 0, 0, 0, NULL, '2024-04-10 09:00:00', '2024-04-10 09:00:00'),
  (3, '云边小灶', 2, '', '南坡', '望山街3号', 120.75, 30.5, 38, 56, 9, 41, '11:00-14:00', '2024-05-20 12:00:00', '2024-05-21 12:00:00');
