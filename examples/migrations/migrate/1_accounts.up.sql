CREATE TABLE migrate_example_accounts (name text PRIMARY KEY, balance real NOT NULL);
INSERT INTO migrate_example_accounts VALUES ('ann', 100);
