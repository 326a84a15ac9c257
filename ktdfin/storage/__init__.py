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
    is_run_folder,
    lock_file,
    read_manifest,
    refuse_changes,
    refuse_strays,
    upgrade_model,
)
from ktdfin.storage._sources import (
    changed_sources,
    digest_of_content,
    endpoint_of,
    has_sources,
    is_credential,
    keep_sources,
    names_of,
)

__all__ = [
    "Journal",
    "cannot_write",
    "changed_sources",
    "check_format",
    "claim_folder",
    "differences",
    "digest_of_content",
    "endpoint_of",
    "has_sources",
    "is_credential",
    "is_run_folder",
    "jsonable",
    "keep_sources",
    "lock_file",
    "names_of",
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
