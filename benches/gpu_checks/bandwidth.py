"""The most that a card's memory can deliver, from NVML."""

import ctypes
import sys

from .report import Failure, require

LIBRARY = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
MEMORY_CLOCK = 2


def limit_gb_s(bus_bits: int, clock_mhz: int) -> float:
    """Two transfers for each tick of the clock that NVML gives, for HBM and GDDR alike.

    The published figures are 3,350 GB/s for an H100 SXM and 1,008 for an RTX 4090:

    >>> round(limit_gb_s(5120, 2619)), round(limit_gb_s(384, 10501))
    (3352, 1008)
    """
    return bus_bits / 8 * clock_mhz * 2 / 1e3


def memory_bus(uuid: str) -> tuple[int, int]:
    """Its width in bits, and its highest clock in MHz."""
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise Failure(str(error)) from None

    def call(name: str, *arguments: object) -> None:
        require(hasattr(library, name), f"this NVML has no {name}")
        status = getattr(library, name)(*arguments)
        require(status == 0, f"{name} gave error {status}")

    card, bits, mhz = ctypes.c_void_p(), ctypes.c_uint(), ctypes.c_uint()
    call("nvmlInit_v2")
    try:
        call("nvmlDeviceGetHandleByUUID", uuid.encode(), ctypes.byref(card))
        call("nvmlDeviceGetMemoryBusWidth", card, ctypes.byref(bits))
        call("nvmlDeviceGetMaxClockInfo", card, MEMORY_CLOCK, ctypes.byref(mhz))
    finally:
        library.nvmlShutdown()
    require(bits.value and mhz.value, f"NVML gives a bus of {bits.value} bits at {mhz.value} MHz")
    return bits.value, mhz.value
