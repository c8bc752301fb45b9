"""The demo database: a game publisher's last 90 days. Each day has its own seed, so the past never changes."""

import random
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path

DAYS = 90
PLAYERS = 600
PRICES = (6, 30, 68, 98, 128, 198, 328, 648)
# Name, English name, genre, orders a day, share refunded. The first sells most, and the second earns most.
GAMES = (
    ("龙焰传说", "Dragonflame", "RPG", 14, 0.45),
    ("星海远征", "Starsea Voyage", "strategy", 11, 0.03),
    ("江湖客栈", "Wuxia Inn", "simulation", 7, 0.05),
    ("极速街区", "Turbo Blocks", "racing", 5, 0.08),
    ("萌宠消消乐", "Pet Pop", "puzzle", 4, 0.02),
)
SCHEMA = """
CREATE TABLE games (
  id INTEGER PRIMARY KEY,
  name TEXT, -- in Chinese
  name_en TEXT,
  genre TEXT
);
CREATE TABLE players (
  id INTEGER PRIMARY KEY,
  nickname TEXT,
  region TEXT, -- CN, HK, TW, SG or US
  registered_on TEXT -- YYYY-MM-DD
);
CREATE TABLE orders ( -- top-ups (充值订单) of the last 90 days
  id INTEGER PRIMARY KEY,
  game_id INTEGER REFERENCES games(id),
  player_id INTEGER REFERENCES players(id),
  amount INTEGER, -- in yuan (CNY)
  status TEXT CHECK (status IN ('paid', 'refunded', 'pending')), -- only paid orders are revenue
  channel TEXT, -- wechat, alipay, apple or google
  created_at TEXT -- YYYY-MM-DD HH:MM:SS, in the bot's time zone
);
"""


def ensure(path: Path, today: date) -> None:
    """Builds the file unless it is today's. It is replaced whole, so other processes never see half of one."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        if db.execute("pragma user_version").fetchone() == (today.toordinal(),):
            return
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        with closing(sqlite3.connect(draft)) as db, db:
            db.executescript(f"begin; {SCHEMA} pragma user_version = {today.toordinal()};")
            db.executemany("insert into games values (?, ?, ?, ?)", [(n, *g[:3]) for n, g in enumerate(GAMES, 1)])
            db.executemany("insert into players values (?, ?, ?, ?)", _players())
            for age in range(DAYS):
                db.executemany("insert into orders values (?, ?, ?, ?, ?, ?, ?)", _orders(today - timedelta(age)))
        draft.replace(path)


def _players() -> Iterator[tuple[object, ...]]:
    dice = random.Random(0)
    for n in range(1, PLAYERS + 1):
        nickname = dice.choice(("清风", "夜雨", "小鹿", "Nova", "Pixel", "Echo")) + str(n)
        region = dice.choices(("CN", "HK", "TW", "SG", "US"), (14, 2, 2, 1, 1))[0]
        yield n, nickname, region, str(date(2024, 1, 1) + timedelta(n))


def _orders(day: date) -> Iterator[tuple[object, ...]]:
    dice = random.Random(day.toordinal())
    extra = 2 if day.weekday() >= 5 else 0
    games = [(n, game[4]) for n, game in enumerate(GAMES, 1) for _ in range(game[3] + extra + dice.randint(-2, 2))]
    dice.shuffle(games)
    seconds = sorted(dice.sample(range(86_400), len(games)))
    for n, ((game, refunds), second) in enumerate(zip(games, seconds, strict=True)):
        status = dice.choices(("paid", "refunded", "pending"), (0.96 - refunds, refunds, 0.04))[0]
        channel = dice.choices(("wechat", "alipay", "apple", "google"), (4, 3, 2, 1))[0]
        moment = f"{day} {second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
        yield int(f"{day:%y%m%d}{n:02}"), game, dice.randint(1, PLAYERS), dice.choice(PRICES), status, channel, moment
