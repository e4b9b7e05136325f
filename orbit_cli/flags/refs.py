"""Reads the words that name a kind of object, or one object."""

from collections.abc import Sequence

from orbit_api.model.proposals import Kind, Ref
from orbit_api.primitives.errors import InvalidInput, quoted

_KINDS = {kind.lower(): kind for kind in Kind} | {"pod": Kind.CAPSULE, "resourcequota": Kind.QUOTA}
_KINDS |= {"hpa": Kind.AUTOSCALER, "horizontalpodautoscaler": Kind.AUTOSCALER, "share": Kind.FAIR_SHARE}
_KINDS |= dict.fromkeys(("pdb", "poddisruptionbudget"), Kind.DISRUPTION_BUDGET) | {"deployment": Kind.MISSION}


def kind_named(word: str, among: Sequence[Kind], *others: str) -> Kind:
    """Takes the singular or the plural, in any case. `others` are further words that the caller accepts."""
    letters = word.lower().replace("-", "").replace("_", "")
    for spelling in (letters, letters.removesuffix("s"), letters.removesuffix("es")):
        if _KINDS.get(spelling) in among:
            return _KINDS[spelling]
    raise InvalidInput(f"{quoted(word)} is not one of: {', '.join([*others, *(kind.lower() for kind in among)])}")


def ref_from(words: Sequence[str], team: str, among: Sequence[Kind]) -> Ref:
    """Reads KIND NAME, KIND/NAME, or just NAME for the first kind in `among`."""
    parts = words[0].split("/") if len(words) == 1 else words
    if len(parts) > 2:
        raise InvalidInput(f"expected a kind and one name, not {quoted(' '.join(words))}")
    return Ref(kind_named(parts[0], among) if len(parts) == 2 else among[0], parts[-1], team)


def names_from(words: Sequence[str], team: str) -> list[Ref]:
    """Reads the names of Missions, which may follow the word `mission`."""
    is_kind = len(words) > 1 and _KINDS.get(words[0].lower().removesuffix("s")) is Kind.MISSION
    return list(dict.fromkeys(ref_from([each], team, [Kind.MISSION]) for each in words[is_kind:]))


def slot_in(capsule: str, mission: str) -> str:
    """The index in a value of --capsule, which is an index or a capsule's name. Empty if there is none."""
    slot = capsule.removeprefix(f"{mission}-")
    return slot if slot.isascii() and slot.isdecimal() and len(slot) < 8 else ""
