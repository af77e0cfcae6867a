package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const schema = `
create schema if not exists payments_example;
create table if not exists payments_example.accounts (
	id      text primary key,
	balance bigint not null check (balance >= 0)
);
create table if not exists payments_example.transfers (
	id     text primary key,
	payer  text not null references payments_example.accounts,
	payee  text not null references payments_example.accounts,
	amount bigint not null check (amount > 0)
)`

var (
	errInvalid   = errors.New("the request is not valid")
	errNoAccount = errors.New("there is no such account")
	errTaken     = errors.New("the id is in use for something else")
	errNoFunds   = errors.New("the payer's balance is too low")
)

// Amounts are in cents.
type account struct {
	Balance int64 `json:"balance"`
}

type transfer struct {
	Payer  string `json:"payer"`
	Payee  string `json:"payee"`
	Amount int64  `json:"amount"`
}

type ledger struct {
	db      *pgxpool.Pool
	retries *pool.RetryBudget
}

func openLedger(ctx context.Context, db *pgxpool.Pool) (*ledger, error) {
	if _, err := db.Exec(ctx, schema); err != nil {
		return nil, err
	}
	retries, err := pool.NewRetryBudget(pool.RetryConfig{RetryIf: pgxpool.IsTransactionConflict})
	return &ledger{db, retries}, err
}

func (l *ledger) open(ctx context.Context, id string, a account) error {
	if a.Balance < 0 {
		return errInvalid
	}
	_, err := l.db.Exec(ctx, `insert into payments_example.accounts values ($1, $2)`, id, a.Balance)
	return explain(err)
}

func (l *ledger) account(ctx context.Context, id string) (a account, err error) {
	err = l.db.QueryRow(ctx, `select balance from payments_example.accounts where id = $1`, id).Scan(&a.Balance)
	return a, explain(err)
}

// audit adds up all balances. It is background work, so however many run, they leave connections free for transfers.
func (l *ledger) audit(ctx context.Context) (total account, err error) {
	ctx = pool.WithPriority(ctx, pool.Low)
	err = l.db.QueryRow(ctx, `select coalesce(sum(balance), 0) from payments_example.accounts`).Scan(&total.Balance)
	return total, err
}

// transfer takes effect once for each id. A caller that got no answer cannot know
// whether the commit went through, and must be able to ask again.
func (l *ledger) transfer(ctx context.Context, id string, t transfer) error {
	if t.Amount <= 0 || t.Payer == t.Payee {
		return errInvalid
	}
	ctx = pool.WithPriority(ctx, pool.High)
	return explain(l.retries.Do(ctx, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, l.db, func(tx pgx.Tx) error { return book(ctx, tx, id, t) })
	}))
}

func book(ctx context.Context, tx pgx.Tx, id string, t transfer) error {
	inserted, err := tx.Exec(ctx, `insert into payments_example.transfers values ($1, $2, $3, $4) on conflict do nothing`,
		id, t.Payer, t.Payee, t.Amount)
	if err != nil {
		return err
	}
	if inserted.RowsAffected() == 0 {
		var earlier transfer
		err := tx.QueryRow(ctx, `select payer, payee, amount from payments_example.transfers where id = $1`, id).
			Scan(&earlier.Payer, &earlier.Payee, &earlier.Amount)
		if err == nil && earlier != t {
			return errTaken
		}
		return err
	}
	// Always in the same order, or two transfers in opposite directions would deadlock.
	change := map[string]int64{t.Payer: -t.Amount, t.Payee: t.Amount}
	var updates pgx.Batch
	for _, holder := range []string{min(t.Payer, t.Payee), max(t.Payer, t.Payee)} {
		updates.Queue(`update payments_example.accounts set balance = balance + $1 where id = $2`, change[holder], holder)
	}
	return tx.SendBatch(ctx, &updates).Close()
}

// explain picks out the database's errors that are the caller's fault.
func explain(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return errNoAccount
	}
	var pgErr *pgconn.PgError
	if errors.As(err, &pgErr) {
		switch pgErr.Code {
		case "23503": // foreign_key_violation
			return errNoAccount
		case "23505": // unique_violation
			return errTaken
		case "23514": // check_violation
			return errNoFunds
		case "22003", "22021", "54000": // a balance that overflows, an id that is not text or is too long
			return errInvalid
		}
	}
	return err
}
