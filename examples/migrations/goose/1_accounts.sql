-- +goose Up
CREATE TABLE goose_example_accounts (name text PRIMARY KEY, balance real NOT NULL);
INSERT INTO goose_example_accounts VALUES ('ann', 100);
