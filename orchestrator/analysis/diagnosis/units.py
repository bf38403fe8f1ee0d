"""Quantities as the evidence states them."""

_PREFIXES = (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))


def prefixed(value: float, unit: str) -> str:
    prefix, scale = next(((prefix, scale) for prefix, scale in _PREFIXES if value >= 0.9995 * scale), ("", 1))
    return f"{value / scale:.3g} {prefix}{unit}"


def elapsed(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
