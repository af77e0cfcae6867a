BEGIN;
ALTER TABLE migrate_example_accounts ALTER balance TYPE numeric(12, 2);
UPDATE migrate_example_accounts SET balance = balance + 1234567.89;
COMMIT;
