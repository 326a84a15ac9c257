import errno
import io
import os
from pathlib import Path

import pytest
from support.commands import command

from ktdfin import DataError, UnfinishedError, UsageError
from ktdfin.storage import Journal, claim_folder, read_journal, read_json, read_manifest, write_json, write_text


def test_a_journal_cut_at_any_byte_keeps_its_whole_records_and_goes_on(tmp_path):
    path, records = tmp_path / "journal.jsonl", [{"text": "茅台\n\u2028"}, {"text": "\ud83d"}]
    with Journal(path) as journal:
        for record in records:
            journal.append(record)
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        with Journal(path) as journal:
            journal.append({"next": 1})
        assert list(read_journal(path)) == [*records[: whole[:size].count(b"\n")], {"next": 1}]


def test_a_damaged_line_is_named(tmp_path):
    (tmp_path / "journal.jsonl").write_bytes(b"{}\n\0\0\0\n{}\n")
    with pytest.raises(DataError, match="line 2 is damaged"):
        list(read_journal(tmp_path / "journal.jsonl"))


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_json(tmp_path / "file.json", {"kept": float("nan")})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UnfinishedError, match="No space left"):
        write_json(tmp_path / "file.json", {"lost": 1})
    assert [read_json(path) for path in tmp_path.iterdir()] == [{"kept": None}]


def test_a_folder_has_one_writer(tmp_path):
    with claim_folder(tmp_path), pytest.raises(UsageError, match="Another ktdfin process"), claim_folder(tmp_path):
        pass


def test_a_later_format_is_refused(tmp_path):
    write_json(tmp_path / "run.json", {"format": 2})
    with pytest.raises(DataError, match="Upgrade ktdfin"):
        read_manifest(tmp_path / "run.json", 1)


def test_a_file_in_the_way_is_not_blamed_on_the_disk(tmp_path):
    (tmp_path / "out").touch()
    for path in (tmp_path / "out" / "audit.json", tmp_path / "out" / "deeper" / "audit.json"):
        with pytest.raises(UsageError, match="out is a file"):
            write_json(path, {})


def test_no_written_file_can_steer_a_terminal(tmp_path):
    text = "a\x1b[2J\x9b\u202e\rb"
    write_text(tmp_path / "trades.csv", f"{text}\r\n")
    write_json(tmp_path / "audit.json", text)
    assert (tmp_path / "trades.csv").read_bytes() == rb"a\x1b[2J\x9b\u202e\rb" + b"\r\n"
    assert (tmp_path / "audit.json").read_text("ascii").strip().isprintable()
    assert read_json(tmp_path / "audit.json") == text


def test_output_to_a_full_disk_ends_with_a_message(tmp_path, monkeypatch, capsys):
    class Full(io.RawIOBase):
        def writable(self):
            return True

        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    release = Path(__file__).parents[1] / "releases" / "7f71cb4"
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BufferedWriter(Full()), encoding="utf-8"))
    assert command("unmask", release / "masked.txt", "--key", release / "key.json") == 3
    assert capsys.readouterr().err.startswith("Cannot write the output: No space left")


def test_a_file_that_another_program_holds_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    refusals = [PermissionError(errno.EACCES, "Access is denied")] * 2
    replace = Path.replace

    def as_on_windows(draft, path):
        if refusals:
            raise refusals.pop()
        replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    write_json(tmp_path / "key.json", [1])
    assert read_json(tmp_path / "key.json") == [1]
