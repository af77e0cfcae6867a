-- name: OpenAccounts :copyfrom
INSERT INTO sqlc_example_accounts (name, balance) VALUES ($1, $2);

-- name: Credit :one
UPDATE sqlc_example_accounts SET balance = balance + @amount WHERE name = @name RETURNING balance;

-- name: ChargeFee :batchexec
UPDATE sqlc_example_accounts SET balance = balance - @fee WHERE name = @name;

-- name: ListAccounts :many
SELECT * FROM sqlc_example_accounts ORDER BY name;
