import os
import random
import threading
from pathlib import Path

import pytest

from bot.knowledge.runbooks.folder import KnowledgeFolder, databases_ever_named
from bot.knowledge.runbooks.passages import PASSAGE_CHARS, passages
from tests.knowledge.test_knowledge import RUNBOOK
from tests.stage import OPERATOR


async def read(root):
    folder = KnowledgeFolder(root, ["main", "hr"], str)
    await folder.refresh()
    return folder


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("gbk", "\n")]
)
async def test_a_file_is_cut_at_its_headings_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "ops.MD").write_text(
        RUNBOOK.replace("## ", "##\xa0" if "utf" in encoding else "## "), encoding, newline=newline
    )
    first, second = (await read(tmp_path)).passages
    assert first.source == "ops.MD > 磁盘 Disk > High disk usage"
    assert first.text.endswith("再清理。\n```\n# not a heading\n```")
    assert (second.source, second.text) == ("ops.MD > 磁盘 Disk > Inodes", "## Inodes\nRun df -i.")


async def test_cutting_loses_no_word(tmp_path):
    rng = random.Random(2)
    for _ in range(40):
        bits = ["\n", "\n\n", " ", "\n# ", "\n## ", "\n---\n", "\n```\n", "字" * 700]
        text = "".join(f" w{n} {rng.choice(bits)}" for n in range(60))
        (tmp_path / "a.md").write_text(text)
        entries = (await read(tmp_path)).passages
        assert all(len(each.text) <= PASSAGE_CHARS + 2 for each in entries)
        assert {f"w{n}" for n in range(60)} <= {
            word for each in entries for word in f"{each.source} {each.text}".split()
        }


async def test_a_path_gives_the_subject_and_no_link_leads_out(tmp_path):
    root = tmp_path / "kb"
    for name in ("terms.md", "HR.md", "databases/old/a.md", "runbooks/disk.md", ".git/x.md", "../secret.md"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    (root / "link.md").symlink_to("../secret.md")
    folder = await read(root)
    subjects = {each.text: each.database or each.for_operators for each in folder.passages}
    assert subjects == {"terms.md": False, "HR.md": "hr", "databases/old/a.md": "old", "runbooks/disk.md": True}
    assert list(folder.left_out) == [Path("link.md")]
    assert "No such file" in (await read(tmp_path / "absent")).left_out[Path()]


async def test_a_folder_of_databases_may_lie_deeper(tmp_path):
    (tmp_path / "docs/databases").mkdir(parents=True)
    (tmp_path / "docs/databases/old.md").write_text("Bonuses are banded.")
    assert [each.database for each in (await read(tmp_path)).passages] == ["old"]


def test_each_passage_of_a_long_table_has_its_header():
    rows = "".join(f"| {n} | meaning {n} |\n" for n in range(300))
    _, *table, after = passages(Path("a.md"), f"Codes:\n\n| code | says |\n|---|:-:|\n{rows}\n{'Prose. ' * 170}", [])
    assert len(table) > 3 and all(each.text.count("| code | says |") == 1 for each in table)
    assert "code" not in after.text


def test_a_database_that_has_left_the_settings_keeps_its_files_to_itself(tmp_path):
    databases_ever_named(tmp_path, ["main", "hr"])
    (passage,) = passages(Path("hr.md"), "Bonuses are banded.", databases_ever_named(tmp_path, ["main"]))
    assert passage.database == "hr"


async def test_a_part_that_hangs_is_named_and_gone_around_until_it_answers(stage, monkeypatch):
    root = stage.folder / "kb"
    (root / "nfs").mkdir(parents=True)
    (root / "nfs/old.md").write_text("Whales pay most.")
    await stage.start(KNOWLEDGE_DIR=root)
    answers, waiting, scandir = threading.Event(), [], os.scandir

    def hanging(path="."):
        if path == root / "nfs" and not answers.is_set():
            waiting.append(threading.current_thread())
            answers.wait()
        return scandir(path)

    monkeypatch.setattr("os.scandir", hanging)
    monkeypatch.setattr("bot.knowledge.runbooks.folder.HUNG_SECONDS", 0.4)
    (root / "new.md").write_text("Minnows pay least.")
    for user in (1, OPERATOR):
        assert "KNOWLEDGE_DIR/nfs does not answer" in (await stage.ask("who pays?", user=user))["text"]
        assert "Whales" in stage.model.seen() and "Minnows" in stage.model.seen()
    (thread,) = waiting
    answers.set()
    thread.join()
    monkeypatch.setattr("bot.knowledge.runbooks.folder.HUNG_SECONDS", 30)  # a busy machine is no hung mount

    (root / "link.md").symlink_to("../shop.db")
    told = (await stage.ask("and now?"))["text"]
    assert "KNOWLEDGE_DIR/link.md" in told and "does not answer" not in told
    assert "KNOWLEDGE_DIR" not in (await stage.ask("once more"))["text"]
