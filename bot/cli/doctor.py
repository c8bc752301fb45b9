"""`pocketops doctor`: tries each part for real, and says how to fix what fails."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from bot.agent.tools import ToolError
from bot.agent.toolset import Finding, Toolset
from bot.cli.checks import try_model, try_token
from bot.cli.service.systemd import has_systemd, service_state
from bot.hosts.trial import readiness_findings
from bot.masking import Secrets
from bot.outpost.readiness import check_account
from bot.settings import Settings, SetupError
from bot.store.format import check_format
from bot.wiring.machine import open_machine, open_store

Findings = AsyncIterator[Finding]


async def examine(settings: Settings, secrets: Secrets) -> int:
    failed = False
    async with open_machine(settings, secrets) as here:
        parts = {
            "Telegram": _telegram(settings),
            "Redis": _redis(settings, secrets),
            "Model": _model(settings),
            **{toolset.title: _check(toolset) for toolset in here.toolsets if toolset.title},
            "Account": _account(settings),
        }
        if settings.llm_fallback_model:
            parts["Fallback model"] = _model(settings.as_fallback())
        for part, findings in parts.items():
            async for verdict, text in _or_failure(findings):
                failed |= verdict == "FAIL"
                print(secrets.mask_known(f"{verdict:<4}  {part}: {text}"), flush=True)
    return int(failed)


async def _or_failure(findings: Findings) -> Findings:
    try:
        async for finding in findings:
            yield finding
    except (SetupError, ToolError) as error:
        yield "FAIL", str(error)


async def _telegram(settings: Settings) -> Findings:
    username, hears_all = await try_token(settings)
    yield "ok", f"the token belongs to @{username}."
    if hears_all:
        yield "ok", "privacy mode is off, so mentions work in groups."
    else:
        fix = "For plain mentions, turn it off with /setprivacy in @BotFather and add the bot to the group again."
        yield "note", f"privacy mode is on: in groups the bot hears only /ask@{username} and replies. {fix}"


async def _redis(settings: Settings, secrets: Secrets) -> Findings:
    async with open_store(settings, secrets) as store:
        server = await store.describe()
        version = server.get("redis_version", "0")
        _, trouble = await store.trouble()
        if trouble:
            raise SetupError(f"it takes no writes: {trouble}")
        async with asyncio.timeout(10):
            await check_format(store)
    yield "ok", f"version {version}, {'at REDIS_URL' if settings.redis_url else 'private'}."
    if server.get("aof_enabled") == "1":
        yield "ok", "the append-only file is on."
    else:
        yield "FAIL", "a restart would lose waiting questions. Set `appendonly yes` in its configuration."
    policy = server.get("maxmemory_policy")
    if policy == "noeviction":
        yield "ok", "nothing is evicted."
    else:
        yield "FAIL", f"the policy {policy} can evict questions. Set `maxmemory-policy noeviction`."


async def _model(settings: Settings) -> Findings:
    if await try_model(settings):
        yield "ok", f"{settings.llm_model} made a tool call and took its result."
    else:
        yield "FAIL", f"{settings.llm_model} made no tool call. Choose a model with tools; llama.cpp needs --jinja."


async def _account(settings: Settings) -> Findings:
    readiness = await asyncio.to_thread(check_account, list(settings.command_actions))
    if has_systemd() and service_state().is_installed:  # its unit gives it the journal's group
        readiness = replace(readiness, journal="")
    for finding in readiness_findings(readiness):
        yield finding


async def _check(toolset: Toolset) -> Findings:
    for finding in await toolset.check():
        yield finding
