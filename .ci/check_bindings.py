"""Check a test double against the real TensorRT or pycuda bindings, without a GPU.

The tests verify that the code uses only the doubles' members and declared types. This script
verifies that the real bindings have them too. Usage: check_bindings.py tensorrt|pycuda
"""

from __future__ import annotations

import enum
import importlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path
from typing import Any, Iterator

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.doubles import cuda, tensorrt

_TYPE_ALIASES = {"SupportsInt": "int", "SupportsIndex": "int", "Buffer": "buffer"}


def parse_overloads(function: Any, name: str) -> Iterator[list[tuple[set[str], bool]]]:
    """Yield (types, is_optional) per parameter for each signature in `function`'s docstring."""
    for text in re.findall(rf"^(?:\d+\. )?{name}\((.*)\) -> ", function.__doc__ or "", re.M):
        if text.startswith((" ", "[")):  # Boost.Python: f( (int)a [, (object)b=None])
            matches = re.finditer(r"\((\w+)\)\w+", text)
            yield [({item[1]}, "[" in text[: item.start()]) for item in matches]
        else:  # pybind11: f(a: int, b: package.Type = None)
            matches = re.finditer(r"(?:^|, )\w+: ([\w.:| ]+?)( = .*?)?(?=$|, \w+: )", text)
            yield [(_parse_types(item[1]), bool(item[2])) for item in matches]


def _parse_types(text: str) -> set[str]:
    names = (re.split(r"[.:]", part.strip())[-1] for part in text.split("|"))
    return {_TYPE_ALIASES.get(name, name) for name in names}


def is_signature_compatible(real: Any, double: Any, name: str) -> bool:
    double_types = [
        double.__annotations__.get(parameter) for parameter in inspect.signature(double).parameters
    ]
    return any(
        len(double_types) <= len(expected)
        and all(
            type_name is None or type_name in types
            for type_name, (types, _) in zip(double_types, expected)
        )
        and all(optional for _, optional in expected[len(double_types) :])
        for expected in parse_overloads(real, name)
    )


def compare_members(
    double: Any, real: Any, names: list[str], path: str
) -> Iterator[tuple[str, bool]]:
    """Yield each of `names` under `path`, and whether `real` matches `double` for it."""
    for name in names:
        double_member, real_member = getattr(double, name), getattr(real, name, None)
        if real_member is None:
            yield f"{path}.{name}", False
        elif isinstance(double_member, enum.EnumMeta):
            yield from compare_members(
                double_member, real_member, list(double_member.__members__), f"{path}.{name}"
            )
        elif inspect.isclass(double_member):
            members = [
                n for n in vars(double_member) if n[0] != "_" or n in ("__init__", "__int__")
            ]
            yield f"{path}.{name}", inspect.isclass(real_member)
            yield from compare_members(double_member, real_member, members, f"{path}.{name}")
        elif inspect.isfunction(double_member):
            yield (
                f"{path}.{name}{inspect.signature(double_member)}",
                is_signature_compatible(real_member, double_member, name),
            )
        elif isinstance(double_member, property):
            yield f"{path}.{name}", isinstance(real_member, property)
        else:
            yield (
                f"{path}.{name}",
                not isinstance(double_member, int) or double_member == int(real_member),
            )


def main(library: str) -> int:
    if library == "pycuda":
        version = importlib.import_module("pycuda").VERSION_TEXT
        results = list(
            compare_members(cuda, importlib.import_module("pycuda.driver"), cuda.__all__, library)
        )
    else:
        real = importlib.import_module(
            "tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_bindings"
        )
        version, double = real.__version__, tensorrt.build_module(real.__version__)
        results = list(
            compare_members(double, real, [n for n in vars(double) if n[0] != "_"], library)
        )
        # The builder branches on this flag, and the runner reads a data type's name.
        has_same_flag = hasattr(real.BuilderFlag, "FP16") == hasattr(double.BuilderFlag, "FP16")
        results += [
            ("FP16 flag", has_same_flag),
            ("DataType.name", real.DataType.HALF.name == "HALF"),
        ]
        results += [("tuple(Dims)", tuple(real.Dims((1, 2, 3))) == (1, 2, 3))]
    mismatches = [name for name, is_match in results if not is_match]
    print(f"{library} {version}: {len(results) - len(mismatches)} of {len(results)} names match")
    print(*(f"  differs: {name}\n" for name in mismatches), sep="", end="")
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
