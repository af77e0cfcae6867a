package localdiff_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var roles = fmt.Sprintf("create role alice; create role bob; create role app login password '%s' in role alice, bob", password)

// Each role has a schema of its own name, so both role and search_path decide what "prices" means.
var schema = `
create function tenant() returns text stable return md5(coalesce(current_setting('app.tenant', true), ''));
create function whoami() returns text stable return concat_ws(' ',
	tenant(), current_user, current_setting('search_path'), current_setting('TimeZone'));

create table notes (tenant text default tenant(), caller int, n int, primary key (tenant, caller));
alter table notes enable row level security;
create policy own on notes using (tenant = tenant());

create procedure commit_and_write(caller int) language plpgsql as $$begin
	commit;
	insert into notes values (default, -1 - caller, 0) on conflict do nothing;
end$$;

create function die() returns bool security definer return pg_terminate_backend(pg_backend_pid());

-- A row's fate is decided at the commit, where the settings must still hold.
create table late (caller int primary key, fate text, who text);
create function decide() returns trigger language plpgsql as $$begin
	if new.fate = 'fail' then raise 'too late' using errcode = 'P0042'; end if;
	if new.fate = 'die' then perform die(), pg_sleep(20); end if;
	if new.who <> whoami() then raise 'the settings are gone'; end if;
	return null;
end$$;
create constraint trigger decide after insert or update on late deferrable initially deferred for each row execute function decide();

create table shape (n int);
insert into shape values (7);
create schema alice;
create schema bob;
` + ownTables("public", "float8") + ownTables("alice", "real") + ownTables("bob", "numeric")

func ownTables(schema, amount string) string {
	return fmt.Sprintf(`
create type %[1]s.mood as enum ('%[1]s', 'glad');
create table %[1]s.prices (caller int primary key, amount %[2]s, mood %[1]s.mood);
create table %[1]s.imports (caller int, amount %[2]s, mood %[1]s.mood, who text default public.whoami());
grant usage on schema %[1]s to public;
grant all on all tables in schema %[1]s to public;`, schema, amount)
}

var tables = []string{"notes", "late", "prices", "imports", "alice.prices", "alice.imports", "bob.prices", "bob.imports"}

// The server prepares statements anew after each of these, under whichever settings then hold.
var schemaChanges = []string{
	"alter table shape alter n type bigint",
	"alter table shape alter n type int",
	"alter policy own on notes using (tenant() = tenant)",
	"grant all on all tables in schema public, alice, bob to public",
}

// An identity is the settings of a caller.
type identity struct {
	settings [][2]string
	refused  bool // by the server
}

func with(pairs ...string) (who identity) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		who.settings = append(who.settings, [2]string{pairs[0], pairs[1]})
	}
	return who
}

func refused(pairs ...string) identity { return identity{with(pairs...).settings, true} }

var (
	nobody = identity{}
	acme   = with("app.tenant", "acme")
	huge   = with("app.tenant", strings.Repeat("0123456789abcdef", 1<<16))

	identities = []identity{
		nobody,
		nobody,
		acme,
		with("app.tenant", `o'; commit; --\"$1`),
		with("app.tenant", "acme", "App.Tenant", "", "statement_timeout", "1min"),
		with("search_path", "alice, public", "app.tenant", "acme"),
		with("search_path", "alice", "search_path", "bob, public", "app.tenant", "büro"),
		with("role", "alice"),
		with("app.tenant", "büro", "role", "bob"),
		with("TimeZone", "Asia/Tokyo"),
		with("timezone", "America/Lima", "app.tenant", "acme"),
		refused("app.tenant", "acme\x00büro"),
		refused("app.tenant", "acme", "role", "stranger"),
	}
)

func (who identity) isNobody() bool { return who.settings == nil }

func (who identity) on(ctx context.Context) context.Context {
	for _, s := range who.settings {
		ctx = pgxpool.WithLocal(ctx, s[0], s[1])
	}
	return ctx
}

func (who identity) String() string { return fmt.Sprintf("%.30q", who.settings) }
