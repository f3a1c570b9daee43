"""The limit on the size to which a compressed file may expand."""

from credibly._core import InputError

# Tables of measurements compress by a factor of 3 to 30.
MAX_EXPANSION_RATIO = 200
MIN_SIZE_LIMIT, MAX_SIZE_LIMIT = 250_000_000, 4_000_000_000


def get_size_limit(file_size: int) -> int:
    """Return the number of bytes to which a file of `file_size` bytes may expand."""
    limit = min(max(MAX_EXPANSION_RATIO * file_size, MIN_SIZE_LIMIT), MAX_SIZE_LIMIT)
    return max(limit, 2 * file_size)


def check_expanded_size(expanded_size: int, file_size: int) -> None:
    if expanded_size > (limit := get_size_limit(file_size)):
        raise InputError(
            f"The input file is too large when decompressed: the limit for a file of "
            f"{file_size:,} bytes is {limit / 1e6:,.0f} MB. Save the table as uncompressed CSV."
        )
