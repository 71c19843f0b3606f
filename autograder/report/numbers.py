"""How a report writes a number."""


def written(value: float) -> str:
    """Format a number to three significant digits, or with all its whole ones: 2,043 and never 2.04e+03."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def counted(number: float, one: str, several: str = "") -> str:
    text = written(number)
    return f"{text} {one if text == '1' else several or one + 's'}"
