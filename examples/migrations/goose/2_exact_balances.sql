-- +goose Up
ALTER TABLE goose_example_accounts ALTER balance TYPE numeric(12, 2);
UPDATE goose_example_accounts SET balance = balance + 1234567.89;
