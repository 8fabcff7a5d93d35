"""Board targets: building, uploading and emulating the firmware image."""
