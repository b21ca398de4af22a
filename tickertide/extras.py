"""The libraries that a plain install leaves out."""

from importlib.util import find_spec

from tickertide.errors import InputError

EXTRAS = {"train": ("torch", "transformers", "sklearn", "matplotlib"), "gpu": ("torch", "triton")}


def require(extra: str, what: str) -> None:
    if not all(map(find_spec, EXTRAS[extra])):
        raise InputError(
            f'{what} needs the {extra} extra: run pip install ".[{extra}]" in a clone of tickertide'
        )
