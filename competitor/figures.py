"""Scores as people read them."""


def short(score: float) -> str:
    """One decimal, or three significant digits where that would show fewer."""
    return f"{score:.1f}" if abs(score) >= 10 or not score else f"{score:#.3g}"
