create role shop login;
create table orders (id serial primary key, status text not null, amount numeric not null);
create table events (id serial primary key, kind text not null);
insert into orders (status, amount) select 'paid', 10 + n % 90 from generate_series(1, 500) n;
grant all on orders, events, orders_id_seq, events_id_seq to shop;

-- The bot's account, as docs/data.md gives it.
create role pocketops login password 'staged-reader-password';
grant connect on database shop to pocketops;
grant pg_read_all_data, pg_read_all_stats to pocketops;
alter role pocketops set temp_file_limit = '1GB';
