"""A serial port with bounded blocking, which translates each failure into a `HilError`."""

import errno
import os
import sys
import time
from contextlib import suppress
from typing import Protocol

import serial

from hil.errors import BadInput, HilError, LinkFailed

READ_TIMEOUT = 0.1  # s
_WRITE_TIMEOUT = 0.5  # s
_BUSY_TIMEOUT = 3 * READ_TIMEOUT  # s; `hil mock` releases a killed client's port within READ_TIMEOUT
_BUSY_ERROR_CODES = (errno.EAGAIN, errno.EBUSY)  # from flock and from TIOCEXCL
_PLACEHOLDER_BAUD = 38400

if sys.platform == "win32":
    _IO_ERRORS: tuple[type[Exception], ...] = (OSError,)
else:
    import fcntl
    import termios

    _IO_ERRORS = (OSError, termios.error)


class Port(Protocol):
    def read(self) -> bytes:
        """Return the received bytes, or empty bytes after about `READ_TIMEOUT`."""

    def write(self, data: bytes) -> None:
        """Transmit to the board.

        Args:
            data: Encoded frames.
        """

    def sleep(self, duration: float) -> None:
        """Wait on the clock of `get_time`, and keep the bytes that arrive for `read`.

        Args:
            duration: In seconds.
        """

    def get_time(self) -> float:
        """Return the time in seconds on the clock that timeouts use."""

    def close(self) -> None: ...


class UnsupportedBaudError(BadInput):
    """The port's driver cannot set the rate."""


class SerialPort:
    def __init__(self, name: str, baud: int, *, assert_dtr: bool = True) -> None:
        """Open the port `name` exclusively, at `baud` bit/s.

        `assert_dtr=False` leaves DTR unchanged on Windows. Other systems assert it in `open` itself.
        """
        self._name = name
        if name.startswith("/dev/tty."):
            raise BadInput(
                f"on macOS {name} blocks until carrier detect: use {name.replace('tty.', 'cu.', 1)}"
            )
        try:
            self._serial = serial.serial_for_url(
                name, baud, timeout=READ_TIMEOUT, exclusive=True, do_not_open=True
            )
            if not name.lower().startswith("rfc2217://"):  # its socket has a fixed timeout of 5 s instead
                self._serial.write_timeout = _WRITE_TIMEOUT
            if sys.platform == "win32":
                self._serial.dtr = assert_dtr
            self._is_terminal = sys.platform != "win32" and isinstance(self._serial, serial.Serial)
            if self._is_terminal:
                self._open_terminal(baud)
            else:
                self._serial.open()
        except (ValueError, NotImplementedError) as error:
            raise BadInput(f"cannot use the port {name}: {error}") from error
        except _IO_ERRORS as error:
            raise _translate_open_error(name, error) from error

    def _open_terminal(self, baud: int) -> None:
        """A non-standard rate is set last, because `tcsetattr` rejects it on macOS and since glibc 2.42."""
        is_custom_baud = sys.platform in ("linux", "darwin") and not hasattr(termios, f"B{baud}")
        if is_custom_baud:
            self._serial.baudrate = _PLACEHOLDER_BAUD
        self._open_when_free()
        try:
            self._configure_driver()
            if is_custom_baud:
                self._set_custom_baud(baud)
        except BaseException:
            self.close()
            raise

    def _open_when_free(self) -> None:
        deadline = time.monotonic() + _BUSY_TIMEOUT
        while True:
            try:
                return self._serial.open()
            except serial.SerialException as error:
                if error.errno not in _BUSY_ERROR_CODES or time.monotonic() > deadline:
                    raise
            time.sleep(_BUSY_TIMEOUT / 10)

    def _configure_driver(self) -> None:
        descriptor = self._serial.fileno()
        with suppress(*_IO_ERRORS):
            # pyserial's `exclusive` is only an advisory lock, which avrdude and most terminals ignore.
            fcntl.ioctl(descriptor, termios.TIOCEXCL)
        # Dropping DTR on close would make the next open reset an Arduino, perhaps during a descent.
        attributes = termios.tcgetattr(descriptor)
        attributes[2] &= ~termios.HUPCL
        termios.tcsetattr(descriptor, termios.TCSANOW, attributes)
        with suppress(ValueError, NotImplementedError):
            self._serial.set_low_latency_mode(True)

    def _set_custom_baud(self, baud: int) -> None:
        try:
            # pyserial 3.5's public setter calls `tcsetattr` before this.
            self._serial._set_special_baudrate(baud)  # type: ignore[attr-defined]
        except (ValueError, OSError) as error:
            raise UnsupportedBaudError(f"{self._name} does not support rig.baud {baud}: {error}") from error
        self._serial.reset_input_buffer()

    def read(self) -> bytes:
        try:
            first_byte = self._serial.read(1)
            return first_byte and first_byte + self._serial.read(self._serial.in_waiting)
        except _IO_ERRORS as error:
            raise self._create_disconnect_error(error) from error

    def write(self, data: bytes) -> None:
        try:
            if remaining_data := data[self._write_without_polling(data) :]:
                self._serial.write(remaining_data)
        except serial.SerialTimeoutException as error:
            raise LinkFailed(
                f"write timeout after {_WRITE_TIMEOUT:g} s: the peer on {self._name} has stopped reading"
            ) from error
        except _IO_ERRORS as error:
            raise self._create_disconnect_error(error) from error

    def _write_without_polling(self, data: bytes) -> int:
        """Write directly to the file descriptor, and return the number of bytes that the driver accepted.

        pyserial polls the port after each write, and on a busy Linux that waits milliseconds for a kernel
        worker. With no write timeout it does not poll, but spins indefinitely on a full buffer.
        """
        if sys.platform == "linux" and type(self._serial) is serial.Serial:
            with suppress(BlockingIOError):
                return os.write(self._serial.fileno(), data)
        return 0

    def sleep(self, duration: float) -> None:
        time.sleep(duration)

    def get_time(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        if not self._serial.is_open:
            return
        with suppress(*_IO_ERRORS):
            if getattr(self._serial, "out_waiting", 0):
                self._serial.reset_output_buffer()  # closing would wait for it to drain
        if self._is_terminal:
            with suppress(*_IO_ERRORS):
                fcntl.ioctl(self._serial.fileno(), termios.TIOCNXCL)  # a pseudo-terminal would stay exclusive
        with suppress(*_IO_ERRORS):
            self._serial.close()

    def _create_disconnect_error(self, error: Exception) -> LinkFailed:
        return LinkFailed(
            f"lost the connection to {self._name}, which may have been unplugged ({error}). "
            "A board with its own power supply performs a controlled stop by itself"
        )


def _translate_open_error(name: str, error: Exception) -> HilError:
    error_code = getattr(error, "errno", None)
    # On Windows pyserial gives the cause only as text.
    if error_code in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in str(error):
        return BadInput(
            f"there is no port {name}: `hil ports` lists them, and `--port mock` needs no hardware. "
            "If it disappears just after plugging in, brltty has claimed it: remove that package"
        )
    if error_code in _BUSY_ERROR_CODES or "PermissionError" in str(error):
        message = f"{name} is in use by another program, perhaps another hil or a serial monitor"
        if error_code == errno.EBUSY:
            message += ". If it was plugged in just now, ModemManager may be probing it: wait and retry"
        return LinkFailed(message)
    if error_code == errno.EACCES:
        return LinkFailed(f"no permission for {name}: `sudo usermod -aG dialout $USER`, then log in again")
    if error_code == errno.EISDIR or "Could not configure port" in str(error):
        return BadInput(f"{name} is not a serial port: `hil ports` lists them")
    return LinkFailed(f"cannot open {name}: {error}")
