"""Follows the cases' own paths of calls, with no model, to show that their evidence can be reached."""

import time

from benchmarks.incidents import verdict
from benchmarks.incidents.trial import FAULT_SECONDS
from bot import settings
from bot.agent.messages import Output, Step
from bot.agent.tools import ToolError
from bot.assistant.assistant import direct_call
from bot.cli.terminal import TerminalChat
from bot.masking import Secrets
from bot.wiring.machine import terminal_assistant

MAX_CALLS = 6


async def follow(world, cases):
    """Returns the faults of each path."""
    found = {}
    chosen = settings.parse(world.settings)
    async with terminal_assistant(chosen, Secrets(chosen), []) as assistant:
        for unstaged in cases:
            async with world.staged(unstaged), world.changed(unstaged) as case:
                world.log_until(time.time() + FAULT_SECONDS)
                steps = [await _step(assistant, **arguments) for arguments in case.path]
            faults = _faults(case, steps)
            found[case.name] = faults
            print(f"{'FAULTY' if faults else 'reached'} {case.name}: {case.ask}", *faults, sep="\n  ! ")
            for call, output in steps:
                print(f"  {call.name} {call.arguments}", *output.text.splitlines(), sep="\n      ", flush=True)
    return found


async def _step(assistant, tool, **arguments):
    call = direct_call(tool, **arguments)
    try:
        result = await TerminalChat(assistant, interactive=False).run(call)
    except ToolError as error:
        return Step(call, Output(call.id, f"Error: {error}", failed=True))
    return Step(call, result.output(call, 0))


def _faults(case, steps):
    faults = [f"refused: {call.arguments}" for call in verdict.refused(steps) + verdict.denied(steps)]
    faults += [f"no evidence of /{each}/" for each in verdict.lacking(case.evidence, verdict.results(steps))]
    if len(steps) > MAX_CALLS:
        faults.append(f"more than {MAX_CALLS} calls")
    for answer in case.right:
        faults += [f"a right answer {fault}" for fault in verdict.faults(case, answer, steps)]
    faults += [f"a wrong answer passes: {answer}" for answer in case.wrong if not verdict.faults(case, answer, steps)]
    return faults
