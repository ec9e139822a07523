"""Single values through a spec, by way of the public functions."""

from recordio import decode_example, encode_example, parse_example


def decoded(values, spec):
    return parse_example([encode_example({"x": value}) for value in values], {"x": spec})["x"]


def encoded(value, spec):
    return decode_example(encode_example({"x": value}, {"x": spec}))["x"][0]
