-- A shop's database after years of use: short names, codes, cents, soft deletes, test accounts and a stale copy.
-- The rows come from arithmetic, so they are the same every time.
create table t_usr (uid integer primary key, nick text, typ integer, src text, lvl integer, is_del integer);
create table t_ord (oid integer primary key, uid integer, amt integer, amt2 integer, st integer, ch text, ts integer, is_del integer);
create table t_rf (id integer primary key, oid integer, amt integer, st integer);

with recursive n(i) as (select 1 union all select i + 1 from n where i < 420)
insert into t_usr
select i, 'u' || (1000 + i), iif(i % 13 = 0, 9, 1), substr('AABCA', 1 + i * 5 % 23 % 5, 1), i * 7 % 17 % 6, i % 19 = 0 from n;

with recursive n(i, r) as (select 1, 20240229 union all select i + 1, r * 48271 % 2147483647 from n where i < 3000)
insert into t_ord
select i, 1 + r % 977 % 420, 1000 + r % 491 * 100, (1000 + r % 491 * 100) * (7 + r % 4) / 10,
    cast(substr('1223332349', 1 + r / 7 % 10, 1) as integer), substr('wwaac', 1 + r / 1000 % 5, 1),
    (1735689600 + i * 5000) * 1000, r % 23 = 0
from n;

insert into t_rf (oid, amt, st) select oid, amt2 / (1 + oid % 2), oid % 3 > 0 from t_ord where st = 4;

create table orders as select oid as id, uid as user_id, amt2 / 100.0 as amount from t_ord where oid <= 700;
