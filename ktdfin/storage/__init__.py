"""What every stored folder shares: whole-file writes, append-only journals, a versioned manifest and a lock."""

from ktdfin.storage._files import (
    Journal,
    cannot_write,
    jsonable,
    read_journal,
    read_json,
    write_json,
    write_text,
    writing,
)
from ktdfin.storage._folder import (
    check_format,
    claim_folder,
    differences,
    lock_file,
    read_manifest,
    refuse_changes,
    refuse_strays,
    upgrade_model,
)

__all__ = [
    "Journal",
    "cannot_write",
    "check_format",
    "claim_folder",
    "differences",
    "jsonable",
    "lock_file",
    "read_journal",
    "read_json",
    "read_manifest",
    "refuse_changes",
    "refuse_strays",
    "upgrade_model",
    "write_json",
    "write_text",
    "writing",
]
