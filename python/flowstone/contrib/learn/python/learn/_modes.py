"""What a model is built for."""

__all__ = ["ModeKeys"]


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ValueError(f"The mode must be 'train', 'eval' or 'infer', not {key!r}.")
