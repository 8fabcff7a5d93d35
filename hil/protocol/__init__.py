"""The link to a board: frames, messages and the serial port."""
