"""The host side of a run: connection, rig session, control loop and log writer."""
