-- The tables that the guides use. To follow along in an empty PostgreSQL database: psql "$SHOP" -f shop.sql

CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer REFERENCES customers, total numeric(10, 2), note text);
CREATE TABLE order_lines (order_id integer REFERENCES orders ON DELETE CASCADE, item text, PRIMARY KEY (order_id, item));

INSERT INTO customers VALUES (1, 'Corner Café'), (2, 'Harbour Hotel');
INSERT INTO orders VALUES (1, 1, 12.50, NULL), (2, 2, 80.00, 'side door'), (3, 1, 3.25, NULL);
INSERT INTO order_lines VALUES (1, 'tea'), (2, 'tea'), (2, 'scones'), (3, 'jam');
