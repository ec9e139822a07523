"""MindSpore's error classes and status codes.

MindSpore 1 raised the `MRM` errors where MindSpore 2 raises `RuntimeError`, so those are both.
"""

from __future__ import annotations

import enum

from recordio.errors import CorruptRecordError, RecordIOError, SchemaError


class MSRStatus(enum.IntEnum):
    SUCCESS = 0
    FAILED = 1


SUCCESS = MSRStatus.SUCCESS
"""What the methods of `FileWriter` return, as in MindSpore 1. It equals 0."""
FAILED = MSRStatus.FAILED
"""Never returned, since a failure raises an error. It equals 1."""


class MindRecordException(RecordIOError):
    """The base of the errors that have MindSpore's names."""

    @property
    def error_msg(self) -> str:
        """The message, under MindSpore's name for it."""
        return str(self)


class ParamTypeError(MindRecordException, TypeError):
    """An argument has the wrong type."""


class ParamValueError(MindRecordException, ValueError):
    """An argument has a value that is not allowed."""


class MRMOpenError(MindRecordException, RuntimeError):
    """A file is missing, is in the way, or cannot be opened as asked."""


class MRMOpenForAppendError(MRMOpenError):
    """Another writer is appending to the files."""


class MRMInvalidSchemaError(MindRecordException, SchemaError):
    """A field's name, type or form is not allowed."""


class MRMBuildSchemaError(MindRecordException, SchemaError):
    """A field's shape is not allowed."""


class MRMAddSchemaError(MindRecordException, RuntimeError):
    """The writer already has a schema."""


class MRMGetMetaError(MindRecordException, RuntimeError):
    """The writer has no schema yet."""


class MRMDefineIndexError(MindRecordException, RuntimeError):
    """An array or bytes field was given as an index field."""


class MRMAddIndexError(MindRecordException, RuntimeError):
    """An index field is unknown or repeated, or the index cannot hold it."""


class MRMInvalidHeaderSizeError(MindRecordException, RuntimeError):
    """The header size is out of range, or can no longer be changed."""


class MRMInvalidPageSizeError(MindRecordException, RuntimeError):
    """The page size is out of range, or can no longer be changed."""


class MRMWriteDatasetError(MindRecordException, RuntimeError):
    """The rows of a call cannot be written."""


class MRMCommitError(MindRecordException, RuntimeError):
    """The writer cannot commit."""


class MRMGenerateIndexError(MindRecordException, RuntimeError):
    """SQLite cannot write the index."""


class MRMDefineCategoryError(MindRecordException, ValueError):
    """The category field is not an index field."""


class MRMReadCategoryInfoError(MindRecordException, RuntimeError):
    """No category field has been chosen."""


class MRMFetchDataError(MindRecordException, RuntimeError):
    """There is no such category or page."""


class MissingFileError(FileNotFoundError, MRMOpenError):
    """Caught by code that expects either the system's error or MindSpore's."""


class ExistingFileError(FileExistsError, MRMOpenError):
    """Caught by code that expects either the system's error or MindSpore's."""


class EncryptedFileError(CorruptRecordError, MRMOpenError):
    """The file was written with `set_enc_key`."""


class DbConnectionError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMCloseError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMDefineBlobError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMFetchCandidateFieldsError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMFinishError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMIndexGeneratorError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMInitSegmentError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMLaunchError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMSetHeaderError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMUnsupportedSchemaError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class MRMValidateDataError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class ParamMissError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class PathNotExistsError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""


class UnknownError(MindRecordException):
    """Never raised. It exists for programs that import it from MindSpore."""
