"""Binary decision diagrams on the bits of wide integers."""
