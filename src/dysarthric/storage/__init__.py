"""Writing files safely, and reading back what this library stored."""

from dysarthric.storage.documents import (
    Bundle,
    decode_json,
    encode_json,
    finite,
    read_json,
    stamped,
)
from dysarthric.storage.paths import damage_errors, expand_home, file_errors
from dysarthric.storage.privacy import (
    FILE_MODE,
    decode_model_reference,
    encode_model_reference,
    make_directory,
    open_private,
    redact_corpus,
    redact_model,
    restrict_permissions,
)
from dysarthric.storage.writing import (
    EXISTS,
    claim,
    lock_directory,
    read_together,
    remove_folder,
    write_atomic,
    write_files,
)

__all__ = [
    "EXISTS",
    "FILE_MODE",
    "Bundle",
    "claim",
    "damage_errors",
    "decode_json",
    "decode_model_reference",
    "encode_json",
    "encode_model_reference",
    "expand_home",
    "file_errors",
    "finite",
    "lock_directory",
    "make_directory",
    "open_private",
    "read_json",
    "read_together",
    "redact_corpus",
    "redact_model",
    "remove_folder",
    "restrict_permissions",
    "stamped",
    "write_atomic",
    "write_files",
]
