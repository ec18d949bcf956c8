"""Argument type checks for doubles, like those of compiled bindings."""

import functools
import inspect

TYPE_CHECKS = {
    "int": lambda value: isinstance(value, int),
    "str": lambda value: isinstance(value, str),
    "buffer": lambda value: isinstance(value, (bytes, bytearray, memoryview)),
    "Dims": lambda value: isinstance(value, tuple) and all(type(side) is int for side in value),
    "object": lambda value: True,
}


def check_types(target):
    """Decorate a function, or a class's public methods, to check the annotated types."""
    if inspect.isclass(target):
        for name, member in list(vars(target).items()):
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                setattr(target, name, check_types(member))
        return target
    signature = inspect.signature(target)

    @functools.wraps(target)
    def call_checked(*arguments):  # no keywords: their names differ between releases
        for name, value in signature.bind(*arguments).arguments.items():
            type_name = target.__annotations__.get(name, "object")
            bases = [base.__name__ for base in type(value).__mro__]
            if not (
                TYPE_CHECKS[type_name](value) if type_name in TYPE_CHECKS else type_name in bases
            ):
                raise TypeError(
                    f"{target.__qualname__}: {name} must be {type_name}, not {value!r:.60}"
                )
        return target(*arguments)

    return call_checked


def create_instance(cls, **state):
    """Instantiate `cls`, which has no public constructor, with the private attributes `state`."""
    instance = cls.__new__(cls)
    vars(instance).update({f"_{name}": value for name, value in state.items()})
    return instance
