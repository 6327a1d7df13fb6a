"""The units that a field's number can be converted between."""

from typing import NamedTuple


class Unit(NamedTuple):
    """`name` is the one that Pint knows it by."""

    kind: str
    name: str


_SPELLINGS = {
    "temperature": {
        "degC": "celsius centigrade c",
        "degF": "fahrenheit f",
        "kelvin": "kelvin kelvins",
    },
    "distance": {
        "millimeter": "mm millimeter millimeters millimetre millimetres",
        "centimeter": "cm centimeter centimeters centimetre centimetres",
        "meter": "meters meter metre metres m",
        "kilometer": "km kms kilometer kilometers kilometre kilometres",
        "inch": "inches inch",
        "foot": "feet foot ft",
        "yard": "yards yard yd yds",
        "mile": "miles mile mi",
    },
    "weight": {
        "milligram": "mg milligram milligrams",
        "gram": "grams gram g gm gms",
        "kilogram": "kg kgs kilo kilos kilogram kilograms kilogramme kilogrammes",
        "tonne": "tonnes tonne",
        "ounce": "ounces ounce oz",
        "pound": "lbs lb pound pounds",
        "stone": "stone stones",
    },
    "time": {
        "second": "seconds second sec secs",
        "minute": "minutes minute min mins",
        "hour": "hours hour hr hrs h",
        "day": "days day",
        "week": "weeks week wk wks",
    },
    "volume": {
        "milliliter": "ml milliliter milliliters millilitre millilitres",
        "centiliter": "cl",
        "liter": "liters liter litre litres l",
        "cup": "cups cup",
        "gallon": "gallons gallon gal",
    },
}

UNITS = {
    word: Unit(kind, name)
    for kind, units in _SPELLINGS.items()
    for name, words in units.items()
    for word in words.split()
}
"""By every spelling, in lower case. Cups and gallons are those of the US."""
