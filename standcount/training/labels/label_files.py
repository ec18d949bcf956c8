"""Pairing images with YOLO label files."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files
from standcount.training.labels.dataset import normalise_file_name

CLASS_FILES = ("classes.txt", "obj.names")
_LABEL_SUFFIXES = frozenset({".txt", ".xml", ".json", ".csv"})  # other formats count as unmatched


class LabelFiles:
    """Matches names in any letter case, Unicode form or percent-encoding."""

    def __init__(self) -> None:
        self._files: dict[Path, dict[str, list[Path]]] = {}
        self._unmatched: dict[Path, list[Path]] = {}

    def find_label_file(self, image: Path) -> Path | None:
        roots = _find_roots(image)
        directories = [image.parent]
        if roots is not None:
            directories.append(roots[1] / image.parent.relative_to(roots[0]))
        for directory in directories:
            for name in (image.stem, image.name):
                matches = self._list_directory(directory).get(normalise_file_name(name), [])
                matches = [file for file in matches if file.stem == name] or matches
                if len(matches) > 1:
                    cause = f"both {matches[0].name} and {matches[1].name} match the image"
                    raise StandcountError(image, cause, "Delete one of them.")
                if matches:
                    return matches[0]
        return None

    def is_background(self, image: Path) -> bool:
        """Return whether `image`, which has no label file, is bare ground and not unlabelled.

        Raise StandcountError if a label file matches no image, since it may be this one's.
        """
        roots = _find_roots(image)
        if roots is None:
            return False
        if unmatched := self._find_unmatched(*roots):
            others = f" and {len(unmatched) - 1:,} more" if len(unmatched) > 1 else ""
            cause = f"the image has no label file, and no image matches {unmatched[0]}{others}"
            remedy = "Name each label file as its image. For bare ground, add an empty one."
            raise StandcountError(image, cause, remedy)
        return (roots[1] / image.parent.relative_to(roots[0])).is_dir()

    def _list_directory(self, directory: Path) -> dict[str, list[Path]]:
        if directory not in self._files:
            self._files[directory] = defaultdict(list)
            for file in sorted(directory.glob("*.[tT][xX][tT]")):
                self._files[directory][normalise_file_name(file.stem)].append(file)
        return self._files[directory]

    def _find_unmatched(self, image_root: Path, label_root: Path) -> list[Path]:
        if label_root not in self._unmatched:
            images = find_files([image_root])
            matched = set(map(self.find_label_file, images))
            self._unmatched[label_root] = [
                file
                for file in find_files([label_root], _LABEL_SUFFIXES)
                if file not in matched and file.name.lower() not in CLASS_FILES
                if file.stat().st_size
            ]
        return self._unmatched[label_root]


def _find_roots(image: Path) -> tuple[Path, Path] | None:
    """Return the nearest `images` directory above `image`, and the `labels` beside it."""
    root = next((parent for parent in image.parents if parent.name.lower() == "images"), None)
    if root is None:
        return None
    siblings = (root.with_name(name) for name in ("labels", "Labels", "LABELS"))
    return next(((root, sibling) for sibling in siblings if sibling.is_dir()), None)
