"""The decisions, with no I/O and a clock of the test's own."""

import itertools
import random
from zoneinfo import ZoneInfo

import pytest

from bot.display.blocks import Attachment, Table, Text
from bot.oncall.incidents import desk, timeline
from bot.oncall.incidents.announcer import Announcer
from bot.oncall.incidents.brevity import condensed
from bot.oncall.incidents.concerns import concerned
from bot.oncall.incidents.silences import read_request
from bot.oncall.incidents.wording import duration
from bot.store.alerts import Alert, Delivery, Source, Supplement, Withdrawal
from bot.store.connection import DAY, Batch
from bot.store.duty import Responder, Silence
from bot.store.incidents import Happening, Incident, Remark, gist_of
from bot.store.outbox import Post
from bot.telegram.render import render

START = 1777629600
WEBHOOK = Source(id="address:a", chat="-1", creator=1, language="en", investigates=True, resolves=False)
WATCH = Source(id="watch:w", chat="-1", creator=1, language="en", recheck="look:w")
LINE = [Responder(id=id_, name=name, language="en") for id_, name in ((2, "Ann"), (3, "Bob"), (1, "Owner"))]
UTC = ZoneInfo("UTC")


def alert(name, host="web1", **fields):
    return Alert(**{"key": f"{name}@{host}", "name": name, "host": host, "started": START} | fields)


class Night:
    """Stores incidents as JSON between runs, and runs when the job's alarm would."""

    def __init__(self, line=()):
        self.now, self.line, self.due = START, line, None
        self.stored, self.silences, self.posts, self.entries = {}, [], [], {}
        self.investigated, self.rechecks, self.ends = [], [], set()
        self._ids = itertools.count(1)

    @property
    def incidents(self):
        return [Incident.model_validate_json(raw) for raw in self.stored.values()]

    def run(self, *events):
        """Returns the texts of the new messages, with "!" before those that ring."""
        gists = {incident.id: gist_of(incident) for incident in self.incidents if not incident.forgotten}
        self.loaded = concerned(gists, events, self.silences, self.now)
        live = [incident for incident in self.incidents if incident.id in self.loaded]
        around = desk.Surroundings(
            "-1", self.now, 600, self.line, self.silences, self.ends, lambda _: None, lambda: str(next(self._ids))
        )
        decisions = desk.decide(live, events, around)
        for candidate in decisions.candidates:
            candidate.incident.investigation = "started"
            self.investigated.append(candidate.incident.id)
        for incident in live:
            incident.number = int(incident.id)
            self.stored[incident.id] = incident.model_dump_json(exclude_defaults=True)
            self.entries.setdefault(incident.id, []).extend(decisions.entries[incident.id])
        self.ends |= {member.key for member in decisions.stray_ends}
        self.rechecks += decisions.rechecks
        self.due = min(filter(None, (incident.due for incident in self.incidents)), default=None)
        assert self.due is None or self.due > self.now
        Announcer(batch := Batch(), UTC, 6, self.now).announce(decisions)
        new = []
        for _, key, raw in (command for command in batch.commands if command[0] == "RPUSH"):
            post, chat = Post.model_validate_json(raw), key.split(":")[1].partition("#")[0]
            text = "\n".join(chunk.text for chunk in render(post.blocks)) or post.file.name
            assert not post.tag or len(render(post.blocks)) == 1
            if not post.tag or all((chat, post.tag) != (to, old.tag) for to, old, _ in self.posts):
                new.append(text if post.silent else f"!{text}")
            self.posts.append((chat, post, text))
        return new

    def hear(self, *alerts, source=WEBHOOK):
        return self.run(Delivery(source=source, alerts=alerts, at=self.now))

    def remark(self, kind, incident="1", **fields):
        return self.run(Remark(incident=incident, happening=Happening(kind=kind, at=self.now, **fields)))

    def wait(self, seconds):
        new, end = [], self.now + seconds
        while self.due and self.due <= end:
            self.now = self.due
            new += self.run()
        self.now = end
        return new

    def silence(self, what, seconds, **fields):
        self.silences.append(Silence(id=what, what=what, until=self.now + seconds, by="Ann", **fields))
        return self.run()

    def notice(self, id_="1"):
        return [text for _, post, text in self.posts if post.tag == id_][-1]


def heads(texts):
    return [text.partition("\n")[0] for text in texts]


def test_alerts_join_by_host_or_rule_for_ten_minutes():
    night = Night()
    assert heads(night.hear(alert("Disk", "web1:9100", severity="warning"))) == ["!🔴 Disk · web1:9100"]
    by_label = alert("Queue", "", labels={"host": "WEB1"}, severity="warning")
    assert night.hear(alert("Disk", "web2", severity="warning"), by_label) == []
    assert len(night.hear(alert("Other", "web10", severity="warning"))) == 1
    night.wait(600)
    assert len(night.hear(alert("Late", "web1", severity="warning"))) == 1
    assert [len(each.members) for each in night.incidents] == [3, 1, 1] and night.investigated == ["1", "2", "3"]


def test_a_run_reads_only_the_incidents_that_it_concerns_and_those_that_are_over_make_no_storm():
    night = Night()
    night.hear(alert("Old", "db1"))
    night.wait(601)
    for number in range(12):
        night.hear(alert(f"Brief{number}", f"h{number}"))
        night.hear(alert(f"Brief{number}", f"h{number}", state="over"))
    night.hear(alert("New"))
    assert not night.loaded and night.incidents[-1].kind == "usual"
    night.hear(alert("Old", "db1", state="over"))
    assert night.loaded == {"1"}


def test_each_end_is_a_silent_reply_and_the_notice_turns():
    night = Night()
    srv, var = (alert("Disk", key=at, labels={"mount": at, "job": "node"}) for at in ("/srv", "/var"))
    night.hear(srv, var)
    night.wait(420)
    over = {"state": "over", "started": night.now, "ended": night.now}
    assert heads(night.hear(srv.model_copy(update=over))) == ["✅ Resolved after 7 min: Disk · web1 mount=/srv"]
    assert night.notice().startswith("🔴 1 of 2 alerts firing")
    assert len(night.hear(var.model_copy(update=over))) == 1 and night.notice().startswith("✅")
    assert night.hear(var.model_copy(update=over)) == [] == night.wait(2 * DAY) and night.incidents[0].forgotten


def test_severity_decides_what_rings_and_spends():
    night = Night(LINE)
    assert heads(night.hear(alert("Updates", severity="info"))) == ["ℹ️ Updates · web1"] and not night.investigated
    assert heads(night.hear(alert("Slow", severity="warning"))) == ["!🚨 #1 has got worse"]
    assert night.hear(alert("Slower", severity="warning")) == []
    assert heads(night.hear(alert("Down"))) == ["!🚨 #1 has got worse"]
    assert night.hear(alert("Down", "web2")) == [] == night.remark("taken", who="Ann")
    assert heads(night.hear(alert("Down", "web3"))) == ["!🚨 #1 has reached another host"]
    assert night.hear(alert("Gone", "web3")) == [] and night.investigated == ["1"]
    assert heads(night.wait(5 * 3600)) == ["⏳ #1 is not fixed after 1 h", "⏳ #1 is not fixed after 4 h"]


def test_what_nobody_takes_goes_down_the_line_and_then_reminds_ever_more_slowly():
    night = Night(LINE)
    night.hear(alert("Down"), alert("Lines", "db", state="once"), alert("Slow", "mq", severity="warning"))
    assert night.wait(599) == []
    rung = [text for text in heads(night.wait(8000)) if text[0] == "!"]
    assert [chat for chat, post, _ in night.posts if post.urgent and chat != "-1"] == ["2", "3", "1"]
    assert rung[3:] == [f"!⏰ Nobody has taken #1 after {time}" for time in ("40 min", "1 h", "1 h 40 min")]
    alone = Night()
    alone.hear(alert("Down"))
    assert heads(alone.wait(600)) == ["!⏰ Nobody has taken #1 after 10 min"]


def test_a_flap_keeps_its_thread_and_its_escalation_and_rings_seldom():
    night = Night(LINE)
    rung = []
    for _ in range(12):
        rung += night.hear(alert("Flappy", started=night.now)) + night.wait(30)
        rung += night.hear(alert("Flappy", state="over")) + night.wait(30)
    assert [text[:2] for text in rung if text[0] == "!"] == ["!🔴", "!🔁", "!🔁", "!📟", "!🔁"]
    night.wait(1200)
    assert "13 times" in night.hear(alert("Flappy", started=night.now))[0] and night.investigated == ["1"]


def test_a_storm_shares_a_notice_and_hides_no_critical_alert():
    night = Night()
    storm = [alert(f"Slow{n}", f"s{n}", severity="warning") for n in range(300)]
    first, second = night.hear(*storm[:200], alert("PostgresDown", "db"), *storm[200:])
    assert first.startswith("!🔴 PostgresDown") and "300 alerts firing" in second and "and 285 more" in second
    assert night.investigated == ["2", "1"]
    one_by_one = Night()
    assert sum(len(one_by_one.hear(each)) for each in storm[:40]) == 9
    assert one_by_one.wait(100) == [] and "32 alerts" in one_by_one.notice("9")


def test_the_longest_notice_is_still_one_message():
    night = Night()
    long = {"text": "t" * 2000, "check": "c" * 2000, "evidence": [Text("e" * 990)], "labels": {"l": "v" * 120}}
    for number in range(17):
        night.hear(alert(f"{number}".ljust(120, "n"), "h" * 120, link="http://a/" + "l" * 900, **long))
        night.wait(30)
    assert max(len(text) for _, post, text in night.posts if post.tag) < 3700


def test_a_silence_covers_its_hosts_alone_and_its_end_tells_what_still_fires():
    night = Night(LINE)
    night.silence("web1", 7200)
    night.silence("db", 7200, hosts=["pg1"])
    night.silence("noisy rule", 7200)
    night.silence("web10", 7200, scope=-2)
    hidden = alert("Down", "web1.internal:9100"), alert("Boot", "web1"), alert("Lag", "pg1"), alert("Noisy Rule", "x")
    assert night.hear(*hidden) == [] == night.hear(alert("Boot", state="over")) and not night.investigated
    (told,) = night.hear(alert("Down", "web10"))
    assert "web1." not in told
    night.hear(alert("Down", "web10", state="over"))
    assert night.incidents[-1].ended
    assert night.wait(7199) == []
    told = night.wait(1)
    assert len(told) == 3 and all(text[0] == "!" for text in told) and "Boot" not in str(told)
    assert night.wait(599) == [] and "📟" in night.wait(1)[0]


def test_repeats_late_ends_and_a_clock_that_was_ahead():
    night = Night()
    night.hear(alert("Site", started=START + 8 * 3600))
    night.wait(120)
    assert night.hear(alert("Site", started=START + 8 * 3600)) == []
    assert heads(night.hear(alert("Site", state="over", ended=night.now))) == ["✅ Resolved after 2 min: Site · web1"]
    assert "second" in night.hear(alert("Site", started=night.now, text="second"))[0]
    assert night.hear(alert("Site", state="over", started=START - 90, ended=START - 60)) == []
    assert night.hear(alert("Site", started=night.now + 5, reminder=True)) == []
    assert not night.incidents[0].ended


def test_a_cron_job_loses_no_text_is_news_the_next_night_and_lapses():
    night = Night()
    failed = [alert("Backup", started=None, text=f"customer {n}", severity="warning") for n in range(12)]
    told = " ".join(night.hear(*failed))
    assert all(f"customer {n}" in told for n in range(12)) and night.hear(failed[-1]) == []
    night.wait(DAY - 60)
    assert night.hear(failed[-1])[0].startswith("!🔴") and night.incidents[0].ended
    assert night.wait(DAY)[-1].startswith("⏹ Given up")


def test_an_end_with_no_start_is_told_once_and_one_with_a_new_id_ends_its_namesake():
    night = Night()
    fine = alert("Backup", state="over", started=None)
    assert night.hear(fine) == ["✅ Resolved: Backup · web1"] and night.hear(fine) == []
    night.hear(alert("Sync", key="1", started=None))
    night.hear(alert("Sync", key="2", started=None, state="over"))
    assert night.incidents[0].ended


def test_evidence_among_several_alerts_says_whose_it_is():
    night = Night()
    night.hear(alert("Inodes", evidence=[Text("9000 /var/spool", "code")]), source=WATCH)
    assert "Inodes\n\n9000" not in night.notice().partition("\n")[2]
    night.hear(alert("Crash loop"), source=WATCH)
    assert "Inodes\n\n9000 /var/spool" in night.notice().partition("Crash loop")[2]


def test_a_watch_says_what_holds_at_every_run():
    night = Night()
    units = alert("units", severity="warning", revision="a", evidence=[Text("billing", "code")])
    assert "billing" in night.hear(units, source=WATCH)[0] and night.hear(units, source=WATCH) == []
    changed = units.model_copy(update={"revision": "b", "evidence": [Text("postgres", "code")]})
    (told,) = night.hear(changed, source=WATCH)
    assert "postgres" in told and told[0] != "!" and "At first:\n\nbilling" in night.notice()
    assert night.run(Supplement(source=WATCH, key=units.key, files=[Attachment("c.png", b"x")])) == ["c.png"]
    assert "Cannot be seen" in night.hear(units.model_copy(update={"state": "unseen"}), source=WATCH)[0]
    night.hear(changed, source=WATCH)
    assert night.remark("closed", who="Ann") == [] == night.hear(changed, source=WATCH)
    night.wait(3600)
    assert len(night.hear(changed, source=WATCH)) == 1
    assert night.run(Withdrawal(source=WATCH, at=night.now))[0].startswith("⏹ No longer watched")
    assert not night.investigated


def test_each_batch_of_a_one_off_is_shown_once():
    night = Night()
    batches = [alert("errors", state="once", evidence=[Text(f"line-{n}", "code")]) for n in range(3)]
    told = [text for each in batches for text in night.hear(each, source=WATCH)]
    assert [text[0] == "!" for text in told] == [True, False, False]
    assert [(night.notice() + "".join(told[1:])).count(f"line-{n}") for n in range(3)] == [1, 1, 1]
    assert night.wait(DAY) == []


def test_after_an_action_the_sources_look_again():
    night = Night()
    night.hear(alert("unit"), source=WATCH)
    night.remark("acted", text="restart", verdict="expired")
    assert night.wait(100) == [] and not night.rechecks
    night.remark("acted", text="restart", verdict="succeeded")
    assert night.wait(30) == [] and night.rechecks == ["look:w"]  # it waits for the watch
    night.hear(alert("unit"), source=WATCH)
    assert "still firing" in night.wait(2)[0]
    night.remark("acted", text="restart", verdict="succeeded")
    night.hear(alert("unit", state="over"), source=WATCH)
    assert "the alerts have ended" in night.wait(20)[0]


def test_a_source_that_needs_calm_samples_is_given_time_before_a_fix_is_called_a_failure():
    night = Night()
    slow = WATCH.model_copy(update={"settle_seconds": 200})
    night.hear(alert("loop"), source=slow)
    night.remark("acted", text="restart", verdict="succeeded")
    night.wait(30)
    night.hear(alert("loop"), source=slow)
    assert night.wait(160) == []
    assert "still firing" in night.wait(15)[0]


def test_a_fix_that_is_about_to_expire_rings_unless_the_trouble_is_over():
    night = Night()
    night.hear(alert("Slow", severity="warning"))
    expiring = {"text": "restart", "until": night.now + 300}
    assert heads(night.remark("expiring", **expiring)) == ["!⏰ A fix for #1 waits for a tap, and expires in 5 min."]
    night.hear(alert("Slow", state="over"))
    assert night.remark("expiring", **expiring) == []


def test_a_chat_with_too_many_alerts_gives_up_the_least_grave_and_says_so(monkeypatch):
    monkeypatch.setattr(desk, "MAX_REMEMBERED", 2)
    night = Night()
    night.hear(alert("Down", "a"), alert("Slow", "b", severity="warning"))
    assert "too many alerts: Slow" in night.hear(alert("Gone", "c"))[-1]


@pytest.mark.parametrize("seed", range(6))
def test_whatever_happens_nothing_that_fires_is_hidden_and_nothing_else_pages(seed):
    dice, night, truth = random.Random(seed), Night(LINE), {}
    evidence = [(), [Text("x" * 900, "code")], [Table(["a"], [["1"]] * 400)]]
    for _ in range(60):
        name, host, source = dice.choice("ABCD"), dice.choice(["h1", "h2", "h3"]), dice.choice([WEBHOOK, WATCH])
        sent = len(night.posts)
        roll = dice.random()
        if roll < 0.7:
            state = dice.choice(["firing", "firing", "over", "over", "unseen", "once", "withdrawn"])
            fields = {"severity": dice.choice(["critical", "warning", "info"]), "evidence": dice.choice(evidence)}
            raised = alert(name, host, state=state, started=night.now, text=dice.choice(["", "字" * 2000]), **fields)
            night.hear(raised, source=source)
            if state != "once":
                truth[f"{source.id}/{raised.key}"] = state in ("firing", "unseen")
        elif roll < 0.75:
            night.silence(dice.choice([name, host]), dice.choice([30, 2000]))
        elif roll < 0.8 and night.stored:
            night.remark("taken", dice.choice(list(night.stored)), who="Ann")
        else:
            night.wait(dice.choice([5, 200, 700, 4000]))
        incidents = night.incidents
        opened = [(each, member) for each in incidents for member in each.members.values() if member.is_open]
        assert sorted(member.key for _, member in opened) == sorted(key for key, fires in truth.items() if fires)
        for incident, member in opened:
            assert not incident.ended and not incident.forgotten
            assert member.silenced_until > night.now or (member.told and incident.posted)
            if member.is_active and member.alert.severity == "critical" and not incident.taker:
                assert night.due <= incident.next_call
        for chat, post, _ in night.posts[sent:]:
            if post.urgent and chat != "-1":
                paged = next(each for each in incidents if post.about == each.id)
                assert not paged.taker and not paged.ended and paged.severity == "critical"
    assert len(night.investigated) == len(set(night.investigated))
    for incident in night.incidents:
        assert timeline.markdown(incident, night.entries[incident.id], "zh", UTC).count("\n- **") >= len(
            incident.members
        )


def test_what_a_sender_wrote_stays_text_in_a_timeline():
    night = Night()
    night.hear(alert("[x](http://a.example) <img>", text="```\n# heading"))
    text = timeline.markdown(night.incidents[0], night.entries["1"], "en", UTC)
    assert "\\[x\\](http://a.example) \\<img>" in text and "  ````\n  ```\n  # heading\n  ````" in text


def test_repeated_lines_are_counted_and_a_few_keep_their_times():
    lines = [f"2026-05-01 11:{n // 60:02}:{n % 60:02} ERROR no queue" for n in range(120)]
    assert condensed("\n".join([*lines, "fatal"])) == f"{lines[0]} ×120\nfatal"
    assert condensed("\n".join(lines[:20])).splitlines() == lines[:20]
    assert condensed("<b>bold</b>\n}\n}\n}") == "<b>bold</b>\n}\n}\n}"


@pytest.mark.parametrize(
    ("seconds", "words"), [(-5, "0 s"), (61, "1 min 1 s"), (3605, "1 h"), (3720, "1 h 2 min"), (90_000, "1 d 1 h")]
)
def test_durations(seconds, words):
    assert duration(seconds, "en") == words


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("web1 2h", ("web1", 7200)),
        ("@db  1h 30m", ("db", 5400)),
        ("Disk full for 2 hours", ("Disk full", 7200)),
        ("磁盘告警\u3000３０分钟", ("磁盘告警", 1800)),
        ("http 5xx 1.5H", ("http 5xx", 5400)),
        ("web1", None),
        ("2h", None),
        ("web1 2", None),
    ],
)
def test_a_silence_as_people_type_it(text, meant):
    request = read_request(text)
    assert (request and (request.what, request.seconds)) == meant


def test_a_graver_level_is_no_second_time_and_a_warning_that_flaps_stops_ringing():
    night = Night()
    night.hear(alert("Disk", started=None, severity="warning", text="91%"))
    night.wait(4000)
    assert night.hear(alert("Disk", started=None, text="98%")) == ["!🚨 #1 has got worse\n\n🔴 Disk · web1\n98%"]
    told = []
    for _ in range(6):
        told += night.hear(alert("Slow", "db1", started=night.now, severity="warning"))
        night.hear(alert("Slow", "db1", state="over"))
        night.wait(400)
    assert sum(text.startswith("!") for text in told) == 2


def test_a_closed_watch_comes_back_with_news_and_a_skipped_investigation_after_the_silence():
    night = Night()
    night.hear(alert("units", revision="1"), source=WATCH)
    night.remark("closed", who="Ann")
    assert night.hear(alert("units", revision="1"), source=WATCH) == []
    assert heads(night.hear(alert("units", revision="2"), source=WATCH)) == ["!🔁 #1 is firing again"]
    night.hear(alert("Down", "db1"))
    night.silence("db1", 60)
    night.remark("skipped", "2")
    night.wait(60)
    assert night.investigated == ["2", "2"]


def test_among_many_alerts_the_gravest_still_says_what_is_wrong():
    night = Night()
    slow = [alert("Slow", key=str(number), severity="warning") for number in range(20)]
    assert (
        "Down · web1 (critical)\ncheckout gives 502\n" in night.hear(*slow, alert("Down", text="checkout gives 502"))[0]
    )
