"""From payloads to raw columns, and from those to the arrays that specs ask for."""
