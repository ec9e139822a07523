"""Writing one data set from many machines. It needs no framework."""
