-- This script migrates from format 1 to format 2. A new store runs it too.

-- A table without a replica identity cannot be updated while a publication covers it.
alter table yukue.stamp replica identity full;
alter table yukue.counter replica identity full;

-- A node of an older format that was frozen or cut off during the migration must not come back. It loses all that it
-- held, and can neither renew its lease nor take a shard.
delete from yukue.nodes;
update yukue.shards set epoch = epoch + 1;

create function yukue.refuse_other_formats() returns trigger language plpgsql as $$
declare
  _format text := (select format from yukue.stamp);
begin
  if current_setting('application_name') = 'yukue' and current_setting('yukue.format', true) is distinct from _format then
    raise 'the data now has format %. Upgrade this node', _format;
  end if;
  return null;
end $$;
create trigger refuse_other_formats before insert on yukue.nodes execute function yukue.refuse_other_formats();
create trigger refuse_other_formats before insert on yukue.shards execute function yukue.refuse_other_formats();

-- This table has each shard's latest takeovers, with the sequence that each found. They show a node where its own epoch
-- ended.
create table yukue.takeovers (
  shard int4,
  epoch int8,
  id uuid not null,
  sequence int8 not null,
  primary key (shard, epoch)
);

-- In the main database, this table counts the commits that were acknowledged after a takeover, and that are now lost.
create table yukue.lost_commits (
  takeover uuid primary key,
  commits int8 not null,
  noticed_at timestamptz not null default now()
);

-- Time in which no node had a heartbeat is not held against any lease, since the database may have been away. After a long
-- outage, all nodes also get a while to connect again. A heartbeat calls this just before `beat`.
alter table yukue.counter add column heartbeat_at timestamptz;
create function yukue.excuse_silence(_lease_secs float8) returns float8 language plpgsql as $$
declare
  _silence interval := clock_timestamp() - (select heartbeat_at from yukue.counter for update);
begin
  update yukue.counter set heartbeat_at = clock_timestamp();
  if _silence > interval '1 second' then
    update yukue.nodes set expires_at = greatest(
      expires_at + _silence - interval '0.5 seconds',
      case when _silence > interval '3 seconds' then clock_timestamp() + interval '4 seconds' end
    );
  end if;
  return _lease_secs;
end $$;

update yukue.stamp set format = 2;
