"""Units of length, as files and people spell them."""

import re

_SPELLINGS = {
    1.0: "m meter meters metre metres masl",
    0.1: "dm decimeter decimeters decimetre decimetres",
    0.01: "cm centimeter centimeters centimetre centimetres",
    0.001: "mm millimeter millimeters millimetre millimetres",
    1000.0: "km kilometer kilometers kilometre kilometres",
    0.3048: "ft foot feet internationalfoot internationalfeet footinternational",
    1200 / 3937: "usft ftus footus usfoot usfeet ussurveyfoot ussurveyfeet",
}
_METRES = {name: metres for metres, names in _SPELLINGS.items() for name in names.split()}


def metres_in(unit: str) -> float | None:
    """The metres in one `unit`, or None if it is no known length."""
    return _METRES.get(re.sub(r"[\W_]|\babove\b.*", "", unit.lower()))
