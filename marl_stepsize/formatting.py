"""Numbers as they stand in tables and on plots."""


def short_number(value: float, digits: int = 3) -> str:
    """Return so many significant digits, or the whole number where that would need an exponent."""
    return format(value, ",.0f" if abs(value) >= 10**digits - 0.5 else f".{digits}g")
