"""A layout in the form that code without the GIL can use."""

from libc.stdlib cimport free, malloc

from recordio.mindrecord._msgpack cimport FIXSTR


cdef dict KINDS = {
    "int32": INTEGERS,
    "int64": INTEGERS,
    "float32": REALS,
    "float64": REALS,
    "string": STRING,
    "bytes": BYTES,
}


cdef class Slots:
    """It never changes, so threads may share it."""

    def __cinit__(self, layout):
        self.fields = layout.fields
        self.names = [field.name.encode() for field in self.fields]
        self.scalar_count = len(layout.scalars)
        self.count = len(self.fields)
        self.slots = <Slot*>malloc((self.count + 1) * sizeof(Slot))
        if self.slots == NULL:
            raise MemoryError
        cdef Slot* slot = self.slots
        cdef bytes name
        for field, name in zip(self.fields, self.names):
            slot.name = name
            slot.name_size = len(name)
            start = (bytes([FIXSTR | len(name) % 32]) + name)[:8]
            slot.key = int.from_bytes(start, "little")
            # A long name is spelt in another way. No key equals this one under an empty mask.
            slot.key_mask = int.from_bytes(b"\xff" * len(start), "little") if len(name) < 32 else 0
            slot.kind = KINDS[field.type]
            slot.item_size = 4 if field.type.endswith("32") else 8
            slot.is_array = field.shape is not None
            slot.is_packed = layout.packed and slot.is_array and slot.kind == INTEGERS
            slot.is_open = field.is_open
            slot.unit = field.unit
            slot += 1

    def __dealloc__(self):
        free(self.slots)
