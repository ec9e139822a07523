"""Has only C functions: see _frame.pxd."""
