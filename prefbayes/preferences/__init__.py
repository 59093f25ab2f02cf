"""Theories of what options are worth, built from the forms. Each is one `Preference`, in one file."""
