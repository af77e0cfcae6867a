DROP TABLE IF EXISTS sqlc_example_accounts;

CREATE TABLE sqlc_example_accounts (
    name    text PRIMARY KEY,
    balance bigint NOT NULL CHECK (balance >= 0)
);
