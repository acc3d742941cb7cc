"""The exceptions that a run raises, and their codes."""

from typing import Any, ClassVar

from flowstone._namespace import lazy_namespace as _lazy_namespace

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16


class OpError(Exception):
    """A failure during a run. `op` is the operation at fault, if there is one."""

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int) -> None:
        super().__init__(message)
        self._node_def = node_def
        self.op = op
        self.message = message
        self.error_code = error_code

    @property
    def node_def(self) -> Any:
        if self._node_def is None and self.op is not None:
            return self.op.node_def
        return self._node_def

    def __reduce__(self) -> tuple[Any, ...]:
        # The operation stays behind, because its graph cannot go to another process.
        return type(self), (None, None, self.message, self.error_code)


class _CodedError(OpError):
    _code: ClassVar[int]

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(node_def, op, message, self._code if error_code is None else error_code)


class CancelledError(_CodedError):
    """The run was cancelled, as when its session is closed."""

    _code = CANCELLED


class UnknownError(_CodedError):
    """A failure of no other kind, such as most exceptions in a py_func."""

    _code = UNKNOWN


class InvalidArgumentError(_CodedError):
    """An op got a value that it cannot take, or a placeholder was not fed."""

    _code = INVALID_ARGUMENT


class DeadlineExceededError(_CodedError):
    """The run took longer than its timeout."""

    _code = DEADLINE_EXCEEDED


class NotFoundError(_CodedError):
    """A file or another named thing does not exist."""

    _code = NOT_FOUND


class AlreadyExistsError(_CodedError):
    """What was to be created exists already."""

    _code = ALREADY_EXISTS


class PermissionDeniedError(_CodedError):
    """The process lacks the right to do this."""

    _code = PERMISSION_DENIED


class ResourceExhaustedError(_CodedError):
    """Memory or disk space ran out."""

    _code = RESOURCE_EXHAUSTED


class FailedPreconditionError(_CodedError):
    """Something had to happen first, such as initialising a variable."""

    _code = FAILED_PRECONDITION


class AbortedError(_CodedError):
    """Another action interrupted this one."""

    _code = ABORTED


class OutOfRangeError(_CodedError):
    """The input has come to its end."""

    _code = OUT_OF_RANGE


class UnimplementedError(_CodedError):
    """This use of an op or a feature is not supported."""

    _code = UNIMPLEMENTED


class InternalError(_CodedError):
    """The runtime broke one of its own rules."""

    _code = INTERNAL


class UnavailableError(_CodedError):
    """What the op needs cannot be reached for now."""

    _code = UNAVAILABLE


class DataLossError(_CodedError):
    """Stored data is cut short or damaged."""

    _code = DATA_LOSS


class UnauthenticatedError(_CodedError):
    """The request lacks valid credentials."""

    _code = UNAUTHENTICATED


_BY_CODE = {kind._code: kind for kind in _CodedError.__subclasses__()}


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return _BY_CODE[error_code]


def error_code_from_exception_type(cls: type[_CodedError]) -> int:
    return cls._code


def _from_engine(code: int, message: str, operation: Any) -> OpError:
    return _BY_CODE.get(code, UnknownError)(None, operation, message, code)


__getattr__, __dir__ = _lazy_namespace(__name__)
