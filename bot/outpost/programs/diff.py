"""diff. It is only ever given two files that passed the check, so two folders are walked and paired here."""

import os
from dataclasses import replace

from bot.outpost import disk
from bot.outpost.invocation import Invocation
from bot.outpost.listing import Walked, WalkRules
from bot.outpost.programs import ordinary
from bot.outpost.protocol import Refused
from bot.outpost.sources import BLOCK_BYTES, CheckedPath, open_checked
from bot.outpost.steps import Chain, Stage, printing

NAMED_IN_A_NOTE = 5
ABOUT_FOLDERS = ("-r", "--recursive", "-x", "--exclude", "-N", "--new-file")
NOTHING = CheckedPath(os.devnull, os.devnull, kernel=True)


def plan(call: Invocation) -> Stage:
    if len(call.sources) != 2:
        raise Refused("diff takes two files or two folders.")
    old, new = call.sources
    if old.is_folder and new.is_folder:
        return _folders(call, old, new)
    if old.is_folder:
        old = _namesake(call, old, new)
    elif new.is_folder:
        new = _namesake(call, new, old)
    return ordinary.plan(call.reading([old, new]))


def _namesake(call: Invocation, folder: CheckedPath, file: CheckedPath) -> CheckedPath:
    """diff would open it by itself, unchecked."""
    found = call.around.files.check(os.path.join(folder.name, os.path.basename(file.name)), call.folder)
    if found.is_folder:
        raise Refused(f"{found.name} is a folder, and {file.name} is not.")
    return found


def _folders(call: Invocation, old_top: CheckedPath, new_top: CheckedPath) -> Stage:
    old = _walk(call, old_top)
    new = _walk(call, new_top)
    old_files = {os.path.relpath(source.name, old_top.name): source for source in old.sources}
    new_files = {os.path.relpath(source.name, new_top.name): source for source in new.sources}
    unreadable = {os.path.relpath(name, old_top.name) for name in old.unreadable}
    unreadable |= {os.path.relpath(name, new_top.name) for name in new.unreadable}
    if unreadable:
        some = ", ".join(sorted(unreadable)[:NAMED_IN_A_NOTE])
        call.around.files.notes.append(f"diff did not compare {len(unreadable)} that may not be read, such as: {some}")

    chains: list[Chain] = []
    unpaired = []
    for name in sorted((old_files.keys() | new_files.keys()) - unreadable):
        old_file = old_files.get(name, NOTHING)
        new_file = new_files.get(name, NOTHING)
        if NOTHING in (old_file, new_file) and not call.options.has("-N", "--new-file"):
            top = old_top if name in old_files else new_top
            unpaired.append(f"Only in {top.name}: {name}\n")
        elif _differ(old_file, new_file):
            chains += _comparing(call, old_file, new_file)
    if unpaired:
        ends_as_diff_does = replace(call.helper(["false"]), verdicts=[1])
        chains += [[printing(unpaired)], [ends_as_diff_does]]
    return Stage(chains, [*old.sources, *new.sources])


def _walk(call: Invocation, top: CheckedPath) -> Walked:
    excluded = call.options.values("-x", "--exclude")
    rules = WalkRules(follow_links=True, exclude=excluded, exclude_folders=excluded)
    walked = Walked()
    call.around.listing.walk(top, call.folder, rules, walked)
    return walked


def _differ(old: CheckedPath, new: CheckedPath) -> bool:
    """Decided here, since starting diff for each of a release's files would take too long."""
    if old.closed or new.closed:  # the stage says so
        return False
    try:
        with open_checked(old) as old_file, open_checked(new) as new_file:
            while block := old_file.read(BLOCK_BYTES):
                disk.stop_if_abandoned()
                if block != new_file.read(BLOCK_BYTES):
                    return True
            return bool(new_file.read(1))
    except OSError:  # diff will say why
        return True


def _comparing(call: Invocation, old: CheckedPath, new: CheckedPath) -> list[Chain]:
    step = replace(call, options=call.options.without(*ABOUT_FOLDERS)).reading([old, new]).step()
    if call.options.has("-q", "--brief", "-u", "-U", "--unified"):  # these name the two files themselves
        return [[step]]
    return [[printing([f"diff {old.name} {new.name}\n"])], [step]]
