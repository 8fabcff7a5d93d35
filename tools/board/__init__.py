"""Commands that measure the Uno's image in the emulator, and fuzz the frame parsers."""
