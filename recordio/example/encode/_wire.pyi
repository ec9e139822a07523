# This extension is used from Cython only.
