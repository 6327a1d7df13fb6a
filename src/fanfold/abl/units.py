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
        "millimeter": "mm mms millimeter millimeters millimetre millimetres",
        "centimeter": "cm cms centimeter centimeters centimetre centimetres",
        "meter": "meters meter metre metres m",
        "kilometer": "km kms kilometer kilometers kilometre kilometres",
        "inch": "inches inch ins",
        "foot": "feet foot ft",
        "yard": "yards yard yd yds",
        "mile": "miles mile mi",
    },
    "weight": {
        "milligram": "mg milligram milligrams",
        "gram": "grams gram g gm gms",
        "kilogram": "kg kgs kilo kilos kilogram kilograms kilogramme kilogrammes",
        "tonne": "tonnes tonne",
        "ounce": "ounces ounce oz ozs",
        "pound": "lbs lb pound pounds",
        "stone": "stone stones st",
    },
    "time": {
        "second": "seconds second sec secs",
        "minute": "minutes minute min mins",
        "hour": "hours hour hr hrs h",
        "day": "days day",
        "week": "weeks week wk wks",
        "fortnight": "fortnights fortnight",
    },
    # A month is no fixed number of days, so these are a kind of their own.
    "calendar": {
        "month": "months month mo mos mth mths",
        "year": "years year yr yrs y yo",
        "decade": "decades decade",
        "century": "centuries century",
    },
    "volume": {
        "milliliter": "ml mls milliliter milliliters millilitre millilitres",
        "centiliter": "cl",
        "liter": "liters liter litre litres l ltr ltrs",
        "cup": "cups cup",
        "gallon": "gallons gallon gal gals",
    },
}

UNITS = {
    word: Unit(kind, name)
    for kind, units in _SPELLINGS.items()
    for name, words in units.items()
    for word in words.split()
}
"""By every spelling, in lower case. Cups and gallons are those of the US."""
