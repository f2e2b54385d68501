"""Every failure a caller can act on, each with a code and a next step."""

from typing import Any


class BackstoryError(Exception):
    """Base of all errors that Backstory raises on purpose."""

    code = "INTERNAL_ERROR"
    category = "internal"
    recoverable = True

    def __init__(self, message: str, suggestion: str, **details: Any) -> None:
        super().__init__(message, suggestion)
        self.message = message
        self.suggestion = suggestion
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} {self.suggestion}"

    def reply(self) -> dict[str, Any]:
        """The failure as tools and `--json` report it."""
        return {
            "success": False,
            "error": self.message,
            "code": self.code,
            "category": self.category,
            "suggestion": self.suggestion,
            "recoverable": self.recoverable,
            **self.details,
        }


class InvalidInput(BackstoryError):
    code = "VALIDATION_ERROR"
    category = "validation"


class NotFound(BackstoryError):
    code = "RESOURCE_NOT_FOUND"
    category = "resource"


class PermissionDenied(BackstoryError):
    code = "PERMISSION_DENIED"
    category = "permission"
    recoverable = False


class Misconfigured(BackstoryError):
    code = "CONFIGURATION_ERROR"
    category = "configuration"
    recoverable = False


class MemoryConflict(BackstoryError):
    """A new standing fact is nearly the same as a live one."""

    code = "MEMORY_CONFLICT"
    category = "conflict"


class EditConflict(BackstoryError):
    """The entry changed after the caller read it."""

    code = "EDIT_CONFLICT"
    category = "conflict"


class StorageError(BackstoryError):
    """The database cannot be reached, read or written."""

    code = "STORAGE_ERROR"
    category = "storage"


class ModelUnavailable(BackstoryError):
    code = "MODEL_UNAVAILABLE"
    category = "configuration"
