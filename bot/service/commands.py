"""The chat commands that steer a conversation. None of them waits for a running turn."""

import time
from dataclasses import replace

from bot import background
from bot.agent.messages import Call, Usage
from bot.display.blocks import Text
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
    text, settings = "\n".join(filter(None, [incoming.quoted, incoming.text])), visit.services.assistant.settings
    if incoming.media and (refusal := media.refusal(incoming.media, settings, incoming.language)):
        if not (incoming.media.quoted and text):
            raise Refused(refusal)
        visit.show(Text(refusal))  # an alert's words are worth an answer without its picture
        visit.incoming = replace(incoming, media=None)
    visit.require(bool(text or incoming.media), "usage_ask")
    if (held := held_message(visit)) and held.call and text == incoming.text and not incoming.media:
        visit.chat.dequeue(visit.batch, [held])  # half a query would give a wrong figure
        text = f"{held.text}\n{text}"
        command = "run" if held.call.name == "run_command" else "sql"
        _enqueue(visit, text, visit.services.assistant.typed_call(command, text))
    else:
        _enqueue(visit, text)


async def typed(visit: Visit) -> None:
    """/sql and /run"""
    command, text = visit.incoming.verb, visit.incoming.text
    visit.require(command == "sql" or visit.person.operates, "needs_operator")
    visit.require(bool(text), f"usage_{command}")
    _enqueue(visit, text, visit.services.assistant.typed_call(command, text))


def held_message(visit: Visit) -> Item | None:
    """The sender's last message, if it is still waiting for the rest of a paste or an album."""
    last = next((item for item in reversed(visit.chat.inbox) if item.sender == visit.person.id), None)
    return last if last and last.hold_until > time.time() else None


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
        hold_until=time.time() + incoming.hold if incoming.hold else 0,
    )
    chat.enqueue(visit.batch, item)


def _resume(visit: Visit) -> None:
    """Stores a decision on the waiting turn, unless another got in first."""
    assert visit.chat.turn
    visit.chat.expect_same_turn(visit.batch)
    visit.chat.save_turn(visit.batch, visit.chat.turn)
    visit.batch.restart(visit.chat.job)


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
    if is_group(visit.chat.key):
        visit.show(Text(f"{visit.words(f'did_{approval.state}')} · {visit.person.name}"))
    _resume(visit)


async def stop(visit: Visit) -> None:
    if visit.chat.turn and not visit.incoming.message:  # the native stop button tells no language
        visit.incoming = replace(visit.incoming, language=visit.chat.turn.items[0].language)
    if end_work(visit.batch, visit.chat, None if visit.steers_chat else visit.person.id):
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
        batch.restart(chat.job)
    return running or bool(queued)


async def reset(visit: Visit) -> None:
    visit.require_operator_in_groups()
    end_work(visit.batch, visit.chat, None)
    visit.chat.reset(visit.batch)
    outbox.interrupt(visit.batch, visit.chat.key)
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
