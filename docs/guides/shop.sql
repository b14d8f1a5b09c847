-- The tables that the guides use. To follow along in an empty PostgreSQL database: psql "$SHOP" -f shop.sql
-- They work on MySQL and MariaDB too. Where a guide calls psql, give its SQL to their client.

CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL, email varchar(200), password_hash text);
CREATE TABLE products (id integer PRIMARY KEY, name text NOT NULL, price numeric(10, 2));
CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer,
    total numeric(10, 2),
    note text,
    region varchar(2),
    state varchar(10) NOT NULL DEFAULT 'open',
    FOREIGN KEY (customer_id) REFERENCES customers (id)
);
CREATE TABLE order_lines (
    order_id integer,
    item varchar(40),
    PRIMARY KEY (order_id, item),
    FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE
);
CREATE TABLE audit_logins (id integer PRIMARY KEY, customer_id integer);

INSERT INTO customers VALUES (1, 'Corner Café', 'ann@example.com', '$2b$12$a'), (2, 'Harbour Hotel', 'desk@example.com', '$2b$12$b');
INSERT INTO products VALUES (1, 'tea', 2.50), (2, 'scones', 4.00), (3, 'jam', 3.25);
INSERT INTO orders (id, customer_id, total, note, region) VALUES (1, 1, 12.50, NULL, 'eu'), (2, 2, 80.00, 'side door', 'us'), (3, 1, 3.25, NULL, 'eu');
INSERT INTO order_lines VALUES (1, 'tea'), (2, 'tea'), (2, 'scones'), (3, 'jam');
INSERT INTO audit_logins VALUES (1, 1);
