"""What a watch sends that is no alert. It names the creator, so that it is passed on if its chat is gone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.display.blocks import Attachment, Block, Text, clip
from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.watches.alerts import WatchAlerts
from bot.oncall.watches.evidence import report_of
from bot.oncall.watches.verdicts import Verdict
from bot.store import outbox
from bot.store.connection import Batch
from bot.store.outbox import Post
from bot.store.watches import Watch

MAX_STANDINGS = 20


def post_report(batch: Batch, watch: Watch, check: str, verdicts: Sequence[Verdict]) -> None:
    report = report_of(verdicts, watch)
    title = Text(say(watch.language, "watch_report", name=watch.name))
    folded_check = Text(check, "collapsed")  # so that a reply to the report gives the model a place to start
    post(batch, watch, [title, *report.blocks, folded_check], report.files)


def post_standing(batch: Batch, alerts: WatchAlerts, verdicts: Mapping[str, Verdict]) -> None:
    """The answer to "run now": the troubled places first, and alike ones together."""
    watch = alerts.watch
    hosts = defaultdict(list)
    for verdict in sorted(verdicts.values(), key=lambda each: (not each.breached, not each.blind)):
        standing = alerts.standing(verdict) or say(watch.language, "watch_quiet")
        hosts[f"{_mark(verdict)} {clip(standing, 300)}"].append(verdict.reading.host)
    lines = [watch.name]
    for line, names in list(hosts.items())[:MAX_STANDINGS]:
        lines.append(f"{line} · {some(names)}" if any(names) else line)
    if len(hosts) > MAX_STANDINGS:
        lines.append(f"(+{len(hosts) - MAX_STANDINGS})")
    post(batch, watch, [Text("\n".join(lines))])


def post(batch: Batch, watch: Watch, blocks: Sequence[Block], files: Sequence[Attachment] = ()) -> None:
    outbox.send(batch, watch.chat, Post(blocks=blocks, language=watch.language, creator=watch.creator))
    for file in files:
        outbox.send(batch, watch.chat, Post(file=file, language=watch.language, creator=watch.creator))


def _mark(verdict: Verdict) -> str:
    if verdict.breached:
        return "🔴"
    if verdict.blind:
        return "⚠️"
    return "🟢"
