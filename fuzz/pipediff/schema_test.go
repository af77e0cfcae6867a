package pipediff_test

const schema = `drop schema public cascade;
create schema public;
create table kv (k int primary key, v int check (v <> 13), u int unique deferrable initially deferred);
create table shape as select 1 as a;
create table doubt (id int);

-- Time changes no result, so only our side spends it.
create function dawdle(ms int) returns int language plpgsql as $$ begin
	if current_database() = 'ours' and ms > 0 then
		perform pg_sleep(ms / 1000.0);
	end if;
	return null;
end $$;

create table slow_checks (n int);
create function check_slowly() returns trigger language plpgsql as $$ begin
	perform dawdle(60);
	update kv set v = v + 4;
	return null;
end $$;
create constraint trigger slowly after insert on slow_checks initially deferred
	for each row execute function check_slowly();

-- The commit itself runs the query of a cursor that is to outlive it.
create function at_commit(sql text) returns int language plpgsql as $$ begin
	execute format('declare %I cursor with hold for %s', gen_random_uuid(), sql);
	return null;
end $$;
create function fail_at_commit() returns int language sql as $$
	select at_commit('select ln(i) from generate_series(0, 0) i')
$$;

-- A lock timeout would give this a wrong result.
create function count_carelessly() returns int language plpgsql as $$ begin
	return (select count(*) from kv);
exception when others then
	return -1;
end $$;

-- A rollback does not undo a sequence, so these show a call that is run again too soon to have overstayed.
create sequence last_call;
create sequence last_began;
create sequence reruns;
create function fail_once(id bigint) returns int language plpgsql as $$ begin
	if pg_sequence_last_value('last_call') = id
		and extract(epoch from clock_timestamp()) * 1000 < pg_sequence_last_value('last_began') + 45 then
		perform nextval('reruns');
	end if;
	perform setval('last_began', (extract(epoch from now()) * 1000)::bigint);
	perform setval('last_call', id);
	raise 'failed';
end $$`
