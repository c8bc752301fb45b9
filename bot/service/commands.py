"""The chat commands that steer a conversation. None of them waits for a running turn."""

import time

from bot import background
from bot.agent.messages import Call, Usage
from bot.content import Text
from bot.service import media
from bot.service.visit import Refused, Visit
from bot.store import ledger, outbox, uploads
from bot.store.chats import Chat, Item, is_group
from bot.store.connection import Batch

MAX_WAITING = 50


async def help_(visit: Visit) -> None:
    keys = ["help"]
    keys += ["help_owner"] if visit.person.role == "owner" else []
    keys += ["help_demo"] if visit.services.assistant.databases.is_demo else []
    visit.show(*(Text(visit.words(key)) for key in keys))


async def ask(visit: Visit) -> None:
    incoming = visit.incoming
    visit.require(not incoming.unsupported, "unsupported")
    if incoming.media and (
        refusal := media.refusal(incoming.media, visit.services.assistant.settings, incoming.language)
    ):
        raise Refused(refusal)
    text = "\n".join(filter(None, [incoming.quoted, incoming.text]))
    visit.require(bool(text or incoming.media), "usage_ask")
    _enqueue(visit, text)


async def typed(visit: Visit) -> None:
    """/sql and /run"""
    command, text = visit.incoming.verb, visit.incoming.text
    visit.require(command == "sql" or visit.person.operates, "needs_operator")
    visit.require(bool(text), f"usage_{command}")
    _enqueue(visit, text, visit.services.assistant.typed_call(command, text))


def continues_held_message(visit: Visit) -> bool:
    """In a group, only the first part of a paste or an album names the bot."""
    return any(item.sender == visit.person.id and item.hold_until > time.time() for item in visit.chat.inbox)


def _enqueue(visit: Visit, text: str, call: Call | None = None) -> None:
    chat, incoming = visit.chat, visit.incoming
    if len(chat.inbox) >= MAX_WAITING:
        raise Refused(visit.words("inbox_full", limit=MAX_WAITING))
    if chat.turn and (approval := chat.turn.waiting):
        if chat.turn.sender == visit.person.id:
            approval.state = "cancelled"
            _resume(visit)
        elif not chat.inbox:
            visit.tell("behind_approval")
    item = Item(
        id=incoming.message,
        sender=visit.person.id,
        name=incoming.name,
        language=incoming.language,
        text=visit.services.assistant.secrets.mask_known(text),
        media=None if call else incoming.media,
        call=call,
        hold_until=time.time() + incoming.hold if incoming.hold and not call else 0,
    )
    chat.enqueue(visit.batch, item)


def _resume(visit: Visit) -> None:
    """Stores a decision on the waiting turn, unless another got in first."""
    assert visit.chat.turn
    visit.chat.expect_same_turn(visit.batch)
    visit.chat.save_turn(visit.batch, visit.chat.turn)
    visit.batch.release(visit.chat.job)
    visit.batch.wake(visit.chat.job)


async def decide(visit: Visit) -> None:
    turn = visit.chat.turn
    approval = turn and turn.waiting
    if not turn or not approval or approval.id != visit.incoming.text or approval.expires < time.time():
        visit.spent = True
        raise Refused(visit.words("approval_gone"))
    visit.require(visit.person.operates or visit.person.id == turn.sender, "needs_operator")
    approval.state = "approved" if visit.incoming.verb == "approve" else "denied"
    visit.audit(approval.state, approval.prompt)
    visit.toast, visit.spent = visit.words(approval.state), True
    _resume(visit)


async def stop(visit: Visit) -> None:
    everyone = visit.person.operates or not is_group(visit.chat.key)
    if end_work(visit.batch, visit.chat, None if everyone else visit.person.id):
        visit.tell("stopped")
    else:
        visit.tell("needs_operator" if visit.chat.turn or visit.chat.inbox else "nothing_running")


def end_work(batch: Batch, chat: Chat, sender: int | None) -> bool:
    """Ends the turn and the queued messages of one sender, or of all. Returns whether there were any."""
    queued = [item for item in chat.inbox if sender in (None, item.sender)]
    running = chat.turn is not None and sender in (None, chat.turn.sender)
    if sender is not None:
        chat.expect_same_turn(batch)
    chat.dequeue(batch, queued)
    if running or not chat.turn:
        chat.end_turn(batch)
        batch.release(chat.job)
        batch.wake(chat.job)
    return running or bool(queued)


async def reset(visit: Visit) -> None:
    visit.require_operator_in_groups()
    end_work(visit.batch, visit.chat, None)
    visit.chat.reset(visit.batch)
    outbox.discard(visit.batch, visit.chat.key)
    uploads.delete(visit.batch, visit.chat.key)
    background.spawn(visit.services.uploads.forget(visit.chat.key))
    visit.tell("reset")


async def trace(visit: Visit) -> None:
    choices = {"": not visit.chat.trace, "on": True, "开": True, "off": False, "关": False}
    on = choices.get(visit.incoming.text.lower())
    visit.require(on is not None, "usage_trace")
    visit.chat.set_trace(visit.batch, bool(on))
    visit.tell("trace_on" if on else "trace_off")


async def steps(visit: Visit) -> None:
    record = await visit.services.transcript(visit.chat.key).trace(visit.incoming.text)
    visit.require(record is not None, "steps_gone")
    visit.show(Text(record or "", "collapsed"))


async def usage(visit: Visit) -> None:
    assistant = visit.services.assistant
    prices, budget = assistant.settings.llm_prices, assistant.settings.daily_token_budget

    def describe(key: str, used: Usage) -> Text:
        text = visit.words("tokens", span=visit.words(key), input=used.input, cached=used.cached, output=used.output)
        if prices:
            tokens = used.input - used.cached, used.cached, used.output
            text += visit.words("cost", cost=sum(n * price for n, price in zip(tokens, prices, strict=True)) / 1e6)
        return Text(text)

    counts = await ledger.usage(visit.services.store, visit.chat.key, visit.person.id, assistant.now().date())
    lines = list(map(describe, ("span_turn", "span_today", "span_chat"), counts))
    visit.show(*lines, *([Text(visit.words("budget", budget=budget))] if budget else []))
