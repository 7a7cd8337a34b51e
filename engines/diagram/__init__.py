"""The layered diagram, whole or under a width cap."""
