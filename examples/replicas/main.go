// Replicas pays on a primary, and reads each new balance back from a replica. It creates the table
// replicas_example_accounts anew. DATABASE_URL lists the hosts, in any order.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const (
	createAccounts = `drop table if exists replicas_example_accounts;
create table replicas_example_accounts (name text primary key, balance bigint not null);
insert into replicas_example_accounts values ('ann', 0)`
	deposit     = "update replicas_example_accounts set balance = balance + $2 where name = $1 returning balance"
	readBalance = "select balance from replicas_example_accounts where name = $1"
	readTotal   = "select sum(balance) from replicas_example_accounts"
)

func main() {
	if err := run(context.Background(), os.Stdout, os.Getenv("DATABASE_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, url string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, as in postgres://user@a,b,c/scratch")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return err
	}
	cluster, err := pgxpool.NewCluster(ctx, config)
	if err != nil {
		return err
	}
	defer cluster.Close()

	if _, err := cluster.Primary().Exec(ctx, createAccounts); err != nil {
		return err
	}
	for range 100 {
		if err := pay(ctx, cluster, "ann", 5); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "Each of 100 reads saw the payment before it.")

	// A report may be a second old, which spares it a round trip to the primary. So any
	// sooner than this, it might miss payments, or even the table.
	time.Sleep(time.Second)
	var total int64
	if err := cluster.Reader(time.Second).QueryRow(ctx, readTotal).Scan(&total); err != nil {
		return err
	}
	fmt.Fprintln(out, "The total is", total)

	for _, host := range cluster.Hosts() {
		fmt.Fprintf(out, "%s is a %s, and ran %d reads\n", host.Name, host.Role, host.Reads)
	}
	return nil
}

func pay(ctx context.Context, cluster *pgxpool.Cluster, name string, cents int64) error {
	var written, read int64
	if err := cluster.Primary().QueryRow(ctx, deposit, name, cents).Scan(&written); err != nil {
		return err
	}
	// This sees the deposit, and would if another process had made it.
	if err := cluster.Reader(0).QueryRow(ctx, readBalance, name).Scan(&read); err != nil {
		return err
	}
	if read < written {
		return fmt.Errorf("read %d after writing %d", read, written)
	}
	return nil
}
