-- Written in the transaction that changes the order, so neither exists without the other.
CREATE TABLE order_events (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    order_id INTEGER NOT NULL REFERENCES orders (id),
    status   TEXT NOT NULL,
    at       TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    UNIQUE (order_id, status)
) STRICT;
