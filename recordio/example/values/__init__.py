"""Users' values and other libraries' arrays as ndarrays, with no value changed."""
