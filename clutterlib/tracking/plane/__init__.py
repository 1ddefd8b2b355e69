"""Contacts in the plane, from the plots of a rotating radar. Places are complex: east + j north, in metres."""
