"""The only module that imports pymavlink.

`mavutil` takes its protocol version from the environment and swaps encoders in mid-stream, so
the generated MAVLink 2 module is used directly. It also decodes MAVLink 1.
"""

from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

Message = Any  # pymavlink generates one class per message, with a common base that has no fields

__all__ = ["Message", "mavlink"]
