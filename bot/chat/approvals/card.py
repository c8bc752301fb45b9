"""The message that shows an approval. It is edited as the approval moves on."""

from dataclasses import dataclass

from bot.agent.tools import Result
from bot.assistant.answers import approved_text
from bot.chat.origin import Origin
from bot.display.blocks import Text, both_ends, clip
from bot.display.texts import say
from bot.store import outbox
from bot.store.approvals import Approval, Verdict
from bot.store.connection import Batch
from bot.store.outbox import Button, Post

# An edit is one message, which these must fit together with the heading and the model's reason.
EDITED_PROMPT_CHARS = 1800
OUTPUT_CHARS = 800

_NOT_RUN = {"expired": "card_expired", "cancelled": "card_cancelled", "denied": "card_denied"}
_RAN = {
    "succeeded": "outcome_succeeded",
    "failed": "outcome_failed",
    "timed_out": "outcome_timed_out",
    "unknown": "outcome_unknown",
}
SAVING_TOOLS = ("create_watch", "remember", "save_report")  # their results only tell the model that it is saved


@dataclass(frozen=True)
class Card:
    approval: Approval
    origin: Origin

    def ask(self, batch: Batch, seconds: float) -> None:
        approval = self.approval
        asker = approval.asker
        language = asker.language
        buttons = [
            Button(say(language, "approve"), f"approve:{approval.id}", "success"),
            Button(say(language, "deny"), f"deny:{approval.id}", "danger"),
        ]
        post = Post(buttons=[buttons], tag=approval.job)
        if approval.was_sent_on:
            heading = say(language, "approval_for_other", name=asker.name or asker.sender, hours=int(seconds // 3600))
            post.blocks = self._blocks(heading, approval.prompt)
            self.tell_asker(batch, Post(blocks=[Text(say(language, "approval_sent_on"))]))
            outbox.send(batch, approval.shown_in, post)
        else:
            heading = say(language, "approval", minutes=int(seconds // 60))
            post.blocks = self._blocks(heading, approval.prompt)
            self.tell_asker(batch, post)

    def show_running(self, batch: Batch) -> None:
        language = self.approval.asker.language
        self._edit(batch, self._approved(say(language, "outcome_running")))

    def show_verdict(self, batch: Batch, verdict: Verdict, detail: str = "", output: str = "") -> None:
        approval = self.approval
        language = approval.asker.language
        if verdict in _RAN:
            heading = self._approved(say(language, _RAN[verdict]) + detail)
        else:
            heading = say(language, _NOT_RUN[verdict], name=approval.decider or "?")
        blocks = self._edit(batch, heading, output)
        if approval.was_sent_on and verdict in ("expired", "denied"):
            self.tell_asker(batch, Post(blocks=blocks))

    def tell_asker(self, batch: Batch, post: Post) -> None:
        post.language = self.approval.asker.language
        self.origin.place(post, self.approval.chat, self.approval.asker)
        outbox.send(batch, self.approval.chat, post)

    def _approved(self, outcome: str) -> str:
        return say(self.approval.asker.language, "card_approved", name=self.approval.decider or "?", outcome=outcome)

    def _edit(self, batch: Batch, heading: str, output: str = "") -> list[Text]:
        approval = self.approval
        blocks = self._blocks(heading, clip(approval.prompt, EDITED_PROMPT_CHARS))
        if output:
            blocks.append(Text(say(approval.asker.language, "card_output"), "italic"))
            blocks.append(Text(both_ends(output, OUTPUT_CHARS), "code"))
        outbox.send(batch, approval.shown_in, Post(blocks=blocks, tag=approval.job))
        return blocks

    def _blocks(self, heading: str, prompt: str) -> list[Text]:
        approval = self.approval
        blocks = [Text(heading), Text(approved_text(prompt, approval.scope.hosts), "code")]
        if approval.reason:
            blocks.append(Text(say(approval.asker.language, "approval_reason", reason=approval.reason), "italic"))
        return blocks


def what(approval: Approval) -> str:
    """The call and its hosts, in words."""
    return approved_text(approval.prompt, approval.scope.hosts)


def output_of(approval: Approval, result: Result) -> str:
    """What the card shows of a result. An exit code of 0 alone does not say that an action did its work."""
    if approval.call.name in SAVING_TOOLS:
        return ""
    if len(result.places) != 1:
        return result.text
    (place,) = result.places
    return f"{place.stdout.rstrip()}\n{place.stderr.rstrip()}".strip("\n")
