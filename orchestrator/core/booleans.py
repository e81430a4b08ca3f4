"""How Airflow's settings spell true and false."""

TRUE, FALSE = ("true", "t", "1"), ("false", "f", "0")


def parse(text: str) -> bool:
    """Raises ValueError if the text is neither."""
    if (word := text.strip().lower()) not in (*TRUE, *FALSE):
        raise ValueError(f"{text!r} is neither true nor false")
    return word in TRUE
