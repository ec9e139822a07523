"""protobuf as an oracle, alike in all its versions."""

import warnings

import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.internal import api_implementation
from google.protobuf.message import DecodeError

needs_native_protobuf = pytest.mark.skipif(
    api_implementation.Type() == "python",
    reason="free-threaded Python gets protobuf in pure Python, which misreads oddly written tags",
)


def message_classes(file):
    """The classes of a FileDescriptorProto, by name."""
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    make = getattr(message_factory, "GetMessageClass", None)
    make = make or message_factory.MessageFactory(pool).GetPrototype
    return {each.name: make(pool.FindMessageTypeByName(each.name)) for each in file.message_type}


def parsed(kind, data):
    """protobuf 3 only warns of a group's end that has no start, and drops what follows it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        message = kind.FromString(data)
    for warning in caught:
        if "end-group" in str(warning.message):
            raise DecodeError(str(warning.message))
    return message
