"""What Pith raises. Beside its own three classes are ONNX Runtime's, under their names; all are a pith.Error."""


class Error(Exception):
    """A bad model, a bad input or a wrong option."""


class Fail(Error):
    """A run failed, or something else that has no class of its own."""


class InvalidArgument(Error):
    """An input or an option does not fit."""


class MissingInput(InvalidArgument, ValueError):
    """ONNX Runtime raises a ValueError for this."""


class BindingError(InvalidArgument, RuntimeError):
    """ONNX Runtime raises a RuntimeError for what is wrong with an IOBinding or an OrtValue."""


class NoSuchFile(Error):
    pass


class InvalidProtobuf(Error):
    """The model cannot be read at all."""


class InvalidGraph(Error):
    """The model can be read, but breaks ONNX's rules."""


class NotImplemented(Error):
    pass


class UnsupportedError(NotImplemented, Fail):
    """The model is valid, but needs something that Pith lacks."""


class CancelledError(Fail):
    """The run was cancelled, or passed its timeout. The session can be used again."""


# Programs import these to catch them. Pith has no cause to raise one.
class RuntimeException(Error):
    pass


class EngineError(Error):
    pass


class EPFail(Error):
    pass


class ModelLoaded(Error):
    pass


class ModelLoadCanceled(Error):
    pass


class ModelRequiresCompilation(Error):
    pass


class NoModel(Error):
    pass


class NotFound(Error):
    pass


def _name_publicly(kind: type[Error]) -> None:
    kind.__module__ = "pith"
    for subclass in kind.__subclasses__():
        _name_publicly(subclass)


_name_publicly(Error)
