"""A compiled reader for JSON arrays whose rows hold only numbers, under the same keys in the same order.

A general parser makes a Python object of each number, which costs more than folding it. This one gives the
same float64s, or gives up and leaves the record to the general one, which alone refuses anything.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numba import njit
from pydantic_core import to_json

from valuation.compiled import Array, inlined

POWERS = np.array([float(10**exponent) for exponent in range(23)])  # Those that a float64 holds exactly.
MAX_MANTISSA = 10**17  # One more digit still fits an int64.
DOUBT = 2.0**-40  # Far above the relative error of a quotient's correction.
GIVE_UP = -1
OPEN, CLOSE, BEGIN, END, COMMA, COLON, MINUS, PLUS, POINT, ZERO, LOWER_E, UPPER_E = b"[]{},:-+.0eE"
BLANK = np.isin(np.arange(256), list(b" \t\r\n"))
NULL = np.frombuffer(b"null", np.uint8)


def read_numbers(value: bytes, names: Sequence[str]) -> pa.Table | None:
    """Return the table of an array of objects with just these keys, or None if that is not what this is."""
    text = np.frombuffer(value.rstrip(b" \t\r\n"), np.uint8)
    if len(text) < 2 or text[0] != OPEN or text[-1] != CLOSE:  # The last byte stops every scan.
        return None
    keys = [to_json(name) for name in names]
    edges = np.cumsum([0, *map(len, keys)])
    cells = np.empty((len(keys), len(text) // (edges[-1] + 3 * len(keys)) + 1))
    rows = _read(text, np.frombuffer(b"".join(keys), np.uint8), edges, cells)
    if rows == GIVE_UP:
        return None
    has_nulls = bool(np.isnan(cells[:, :rows]).any())
    return pa.table([pa.array(column[:rows], from_pandas=has_nulls) for column in cells], names=list(names))


@inlined
def _byte(text: Array, at: int) -> int:
    return text[np.uintp(at)]  # Unsigned, so that no code is made for negative indices.


@inlined
def _blank(text: Array, at: int) -> int:
    while BLANK[_byte(text, at)]:
        at += 1
    return at


@inlined
def _matches(text: Array, at: int, words: Array, start: int, stop: int) -> bool:
    if at + stop - start >= len(text):
        return False
    differences = 0
    for index in range(stop - start):
        differences |= _byte(text, at + index) ^ _byte(words, start + index)
    return differences == 0


@inlined
def _digits(text: Array, at: int, number: int) -> tuple[int, int]:
    """Append digits to a number. Any that do not fit are left, and then no delimiter follows."""
    while ZERO <= _byte(text, at) <= ZERO + 9 and number < MAX_MANTISSA:
        number, at = 10 * number + _byte(text, at) - ZERO, at + 1
    return at, number


@inlined
def _halves(number: float) -> tuple[float, float]:
    high = number * (2.0**27 + 1)
    high -= high - number
    return high, number - high


@inlined
def _nearest(mantissa: int, exponent: int) -> float:
    """Return the float64 nearest to mantissa × 10^exponent, or NaN if that is in doubt.

    One operation on exact operands rounds correctly. A longer mantissa is not exact, so its quotient is
    corrected by the remainder, which Dekker's product gives without error.
    """
    if abs(exponent) >= len(POWERS):
        return np.nan
    rounded, power = float(mantissa), POWERS[abs(exponent)]
    if mantissa <= 2**53 or exponent == 0:
        return rounded / power if exponent < 0 else rounded * power
    quotient = rounded / power
    (high, low), (upper, lower) = _halves(quotient), _halves(power)
    product = quotient * power
    error = high * upper - product + high * lower + low * upper + low * lower
    correction = (rounded - product - error + (mantissa - np.int64(rounded))) / power
    nearest = quotient + correction * (1 + DOUBT)
    return nearest if exponent < 0 and nearest == quotient + correction * (1 - DOUBT) else np.nan


@inlined
def _number(text: Array, at: int) -> tuple[int, float]:
    """Return where a number ends, and its value, or NaN."""
    negative = _byte(text, at) == MINUS
    start, exponent = at + negative, 0
    at, mantissa = _digits(text, start, 0)
    valid = at == start + 1 or (at > start and _byte(text, start) != ZERO)
    if _byte(text, at) == POINT:
        start = at + 1
        at, mantissa = _digits(text, start, mantissa)
        valid, exponent = valid and at > start, start - at
    if _byte(text, at) == LOWER_E or _byte(text, at) == UPPER_E:
        sign = _byte(text, at + 1)
        start = at + 1 + (sign == MINUS) + (sign == PLUS)
        at, shift = _digits(text, start, 0)
        valid, exponent = valid and at > start, exponent + (-shift if sign == MINUS else shift)
    return at, (1 - 2 * negative) * _nearest(mantissa, exponent) if valid else np.nan


# Counting references to the arrays would double its time.
@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
def _read(text: Array, keys: Array, edges: Array, cells: Array) -> int:
    """Fill `cells`, with NaN for null, and return the number of rows."""
    at = 0
    for row in range(cells.shape[1]):
        at = _blank(text, at + 1)
        for column in range(len(cells)):
            if _byte(text, at) != (COMMA if column else BEGIN):
                return GIVE_UP
            at = _blank(text, at + 1)
            if not _matches(text, at, keys, edges[column], edges[column + 1]):
                return GIVE_UP
            at = _blank(text, at + edges[column + 1] - edges[column])
            if _byte(text, at) != COLON:
                return GIVE_UP
            start = _blank(text, at + 1)
            at, number = _number(text, start)
            if np.isnan(number):
                if not _matches(text, start, NULL, 0, len(NULL)):
                    return GIVE_UP
                at = start + len(NULL)
            cells[column, row] = number
            at = _blank(text, at)
        if _byte(text, at) != END:
            return GIVE_UP
        at = _blank(text, at + 1)
        if _byte(text, at) != COMMA:
            return row + 1 if at == len(text) - 1 else GIVE_UP
    return GIVE_UP
