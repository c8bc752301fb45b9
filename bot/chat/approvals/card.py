"""The message that shows an approval. It is edited as the approval moves on."""

from bot.assistant.answers import approved_text
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.store import outbox
from bot.store.approvals import Approval
from bot.store.chats import is_group
from bot.store.connection import Batch
from bot.store.outbox import Button, Post

EDITED_CHARS = 2500  # an edit is one message


def ask(batch: Batch, approval: Approval, seconds: float) -> None:
    language, asker = approval.asker.language, approval.asker
    heading = say(language, "approval", minutes=int(seconds // 60))
    if approval.shown_in != approval.chat:
        heading = say(language, "approval_for_other", name=asker.name or asker.sender, hours=int(seconds // 3600))
        tell(batch, approval, Post(blocks=[Text(say(language, "approval_sent_on"))]))
    buttons = [
        Button(say(language, "approve"), f"approve:{approval.id}", "success"),
        Button(say(language, "deny"), f"deny:{approval.id}", "danger"),
    ]
    post = Post(blocks=_blocks(approval, heading, approval.prompt), buttons=[buttons], tag=approval.job)
    if approval.shown_in == approval.chat:
        tell(batch, approval, post)
    else:
        outbox.send(batch, approval.shown_in, post)


def update(batch: Batch, approval: Approval, outcome: str = "") -> None:
    key = "approved" if approval.state == "started" else approval.state
    heading = say(approval.asker.language, f"card_{key}", name=approval.decider or "?", outcome=outcome)
    blocks = _blocks(approval, heading, clip(approval.prompt, EDITED_CHARS))
    outbox.send(batch, approval.shown_in, Post(blocks=blocks, tag=approval.job))
    if approval.shown_in != approval.chat and approval.state in ("waiting", "denied"):
        tell(batch, approval, Post(blocks=blocks))


def tell(batch: Batch, approval: Approval, post: Post) -> None:
    """In the chat that asked, under what it was asked by."""
    post.under, post.language = approval.asker.origin.tag, approval.asker.language
    post.reply_to = approval.asker.id if is_group(approval.chat) and not post.under else None
    outbox.send(batch, approval.chat, post)


def what(approval: Approval) -> str:
    return approved_text(approval.prompt, approval.scope.hosts)


def _blocks(approval: Approval, heading: str, prompt: str) -> list[Text]:
    reason = say(approval.asker.language, "approval_reason", reason=approval.reason)
    blocks = [Text(heading), Text(approved_text(prompt, approval.scope.hosts), "code")]
    return [*blocks, Text(reason, "italic")] if approval.reason else blocks
