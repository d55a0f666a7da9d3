"""A sweep's folder: what was asked, and how far each variant has come."""

from typing import Any

from cnnspec.artifacts.folder import RunFolder
from cnnspec.errors import RunError
from cnnspec.sweeps.variants import Variant

SWEEP = "sweep.json"
_PROGRESS = ("status", "reason", "epochs", "history", "kept_epoch", "folds")


class Ledger:
    def __init__(self, folder: RunFolder, asked: dict[str, Any]) -> None:
        self.folder, self._asked = folder, asked
        self.variants: list[Variant] = []
        earlier = folder.read_json(SWEEP) if folder.has(SWEEP) else asked | {"variants": []}
        if changed := [name for name in ("set", "trials", "full") if earlier[name] != asked[name]]:
            raise RunError(
                f"cannot resume {folder.path}: `--{changed[0]}` is not what the sweep began with. "
                "Leave it out, or use a new `--out`"
            )
        self._earlier = {saved["number"]: saved for saved in earlier["variants"]}

    @property
    def begun(self) -> list[dict[str, Any]]:
        """What an earlier process saved of the variants that it trained."""
        return [saved for saved in self._earlier.values() if saved["history"]]

    def enrol(self, variant: Variant) -> Variant:
        """Numbers it, and gives it back what it had achieved before the sweep was interrupted."""
        if not variant.number:
            self.variants.append(variant)
            known = (saved for saved in self._earlier.values() if saved["values"] == variant.values)
            if saved := next(known, None):
                variant.number = saved["number"]
                if variant.status != "dropped" and saved["status"] != "dropped":
                    vars(variant).update({name: saved.get(name) for name in _PROGRESS})
            else:
                variant.number = max([0, *self._earlier, *(each.number for each in self.variants)]) + 1
        return variant

    def folder_of(self, number: int) -> RunFolder:
        path = self.folder.path / "variants" / str(number)
        path.mkdir(parents=True, exist_ok=True)
        return RunFolder(path)

    def save(self) -> None:
        # A resumed search meets its earlier trials one by one; none may be lost before it has.
        every = self._earlier | {variant.number: variant.to_json() for variant in self.variants}
        self.folder.write_json(SWEEP, self._asked | {"variants": list(every.values())})
