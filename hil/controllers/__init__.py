"""The controller protocol and its implementations. `registry` resolves a name or a file to one."""
